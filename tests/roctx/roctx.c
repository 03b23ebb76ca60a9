/* A stand-in for roctx. It appends each call to the file LOG, and refuses a text with "refuse". */
#include "roctx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local int depth;

static int note(const char *call, int result, const char *text) {
    FILE *log = fopen(LOG, "ae");
    if (!log) abort();
    fprintf(log, "%s %d%s%s\n", call, result, *text ? " " : "", text);
    fclose(log);
    return result;
}

int roctxRangePushA(const char *text) {
    return note("push", strstr(text, "refuse") ? -1 : depth++, text);
}

int roctxRangePop(void) { return note("pop", depth ? --depth : -1, ""); }
