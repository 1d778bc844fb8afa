"""The files that users give and get: tables, labelled pairs, warm-up rows and exports."""
