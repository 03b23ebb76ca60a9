// Event descriptors. Each is one end of a socket pair, whose other end plays the driver's queue.
// That end has a fixed number, so it outlives exec as the real driver's state does, and the kernel
// remembers which process made it.
#include "driver.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { FIRST_QUEUE = 600, QUEUES_PER_GPU = 16 };

static int first_queue(uint32_t gpu_id) { return FIRST_QUEUE + gpu_id / ID_STEP * QUEUES_PER_GPU; }

int open_event_queue(void *arguments) {
  struct kfd_ioctl_smi_events_args *events = arguments;
  char node[4096];
  snprintf(node, sizeof node, "%s/nodes/%u", getenv("STANDIN_TOPOLOGY"), events->gpuid / ID_STEP);
  if (!events->gpuid || events->gpuid % ID_STEP || access(node, F_OK)) return EINVAL;
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return errno;
  if (fcntl(ends[1], F_DUPFD, first_queue(events->gpuid)) < 0) return errno;
  close(ends[1]);
  events->anon_fd = ends[0];
  return 0;
}

// Whether this very process asked for the queue, and its newest mask selects the event.
static bool wants(int queue, unsigned event) {
  struct ucred maker;
  socklen_t size = sizeof maker;
  if (getsockopt(queue, SOL_SOCKET, SO_PEERCRED, &maker, &size) || maker.pid != getpid()) return false;
  uint64_t masks[16];
  ssize_t got = recv(queue, masks, sizeof masks, MSG_PEEK | MSG_DONTWAIT);
  return got >= 8 && masks[got / 8 - 1] >> (event - 1) & 1;
}

// What the real driver does when something happens to the calling process on a GPU.
EXPORT void standin_report(uint32_t gpu_id, const char *line, size_t size) {
  for (int queue = first_queue(gpu_id); queue < first_queue(gpu_id) + QUEUES_PER_GPU; queue++) {
    if (!wants(queue, strtoul(line, NULL, 16))) continue;
    // In two parts, as a small read of the real queue would see it.
    send(queue, line, size / 2, MSG_NOSIGNAL);
    send(queue, line + size / 2, size - size / 2, MSG_NOSIGNAL);
  }
}
