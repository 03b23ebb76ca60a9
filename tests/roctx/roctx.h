/* The part of roctx's API that kpack calls. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

int roctxRangePushA(const char *text);
int roctxRangePop(void);

#ifdef __cplusplus
}
#endif
