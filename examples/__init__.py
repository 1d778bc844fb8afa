"""Programs that use Paracache."""
