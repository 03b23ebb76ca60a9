// Events never fire. The runtime looks at its signals again after each timeout.
#include "driver.h"

#include <stdatomic.h>
#include <unistd.h>

int create_event(void *arguments) {
  static atomic_uint events;
  struct kfd_ioctl_create_event_args *event = arguments;
  event->event_id = event->event_slot_index = ++events;
  event->event_page_offset = 4096;
  return 0;
}

int wait_for_events(void *arguments) {
  struct kfd_ioctl_wait_events_args *wait = arguments;
  usleep(500);
  wait->wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
  return 0;
}
