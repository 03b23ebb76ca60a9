/* QEMU's mps2-an386. Archives have a region of their own, so that code is measured without them. */
MEMORY
{
  FLASH    : ORIGIN = 0x00000000, LENGTH = 1M
  ARCHIVES : ORIGIN = 0x00100000, LENGTH = 3M
  RAM      : ORIGIN = 0x20000000, LENGTH = 4M
}

SECTIONS
{
  .archives : { *(.archives) } > ARCHIVES
}
INSERT AFTER .uninit;
