/* A program's own libzstd must neither clash with the one in the static library nor replace it. */
#include <stdlib.h>

void ZSTD_createDCtx(void) { abort(); }
void ZSTD_decompressDCtx(void) { abort(); }
