/* QEMU's mps2-an386. The archive has a section of its own, so that code is measured without it. */
ENTRY(reset)
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 4M
  RAM   : ORIGIN = 0x20000000, LENGTH = 4M
}

SECTIONS
{
  .vector_table : { KEEP(*(.vector_table)) } > FLASH
  .text : { *(.text .text.*) } > FLASH
  .rodata : { *(.rodata .rodata.*) } > FLASH
  .archives : { *(.archives) } > FLASH
  .data : { data_start = .; *(.data .data.*) } > RAM
  ASSERT(SIZEOF(.data) == 0, "nothing copies initial values to RAM")
  .bss : { bss_start = .; *(.bss .bss.*) bss_end = .; } > RAM
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
  /DISCARD/ : { *(.ARM.exidx .ARM.exidx.*) }
}
