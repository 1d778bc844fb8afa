const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (value) => compact.format(value);
export const percent = (share) => `${+(100 * share).toFixed(1)}%`;
export const milliseconds = (value) => (value < 1000 ? `${+value.toPrecision(2)} ms` : duration(value / 1000));

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${+(seconds / size).toFixed(1)} ${unit}`;
}

export const ago = (time) => `${duration(Math.max(0, Math.round(Date.now() / 1000 - time)))} ago`;
