// linux/kfd_ioctl.h includes this header, which Debian leaves out, only for the kernel's types.
#include <linux/types.h>
