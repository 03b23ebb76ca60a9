// AQL queues, each served by a thread. The only kernel that they run is the HSA runtime's copy.
#include "driver.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { MAX_QUEUES = 256, PACKET_INVALID = 1, PACKET_DISPATCH = 2, PACKET_BARRIER_AND = 3 };
// The copy kernel's arguments. Their layout is private to the runtime: this is 5.2's and 6.3's.
enum { COPY_SOURCE = 0, COPY_DESTINATION = 1, COPY_SOURCE_END = 8 };

static struct queue {
  struct packet *ring;
  uint64_t length;
  unsigned gpu;
  _Atomic uint64_t *read_index, *write_index;
  atomic_bool is_running;
  pthread_t thread;
} queues[MAX_QUEUES];

static void copy(char **arguments) {
  memcpy(arguments[COPY_DESTINATION], arguments[COPY_SOURCE],
         arguments[COPY_SOURCE_END] - arguments[COPY_SOURCE]);
}

// HIP orders a queue's work after a copy on another queue with such a barrier.
static bool must_wait(const struct packet *barrier) {
  enum { DEPENDENCIES_OFFSET = 8, DEPENDENCIES = 5 };
  struct signal *const *signals = (const void *)((const char *)barrier + DEPENDENCIES_OFFSET);
  for (unsigned i = 0; i < DEPENDENCIES; i++)
    if (signals[i] && signals[i]->value > 0) return true;
  return false;
}

// Handles the next packet, if there is one.
static bool step(struct queue *queue) {
  uint64_t index = *queue->read_index;
  if (index >= *queue->write_index) return false;
  struct packet *packet = &queue->ring[index % queue->length];
  uint8_t type = packet->header;
  if (type == PACKET_INVALID) return false;
  if (type == PACKET_BARRIER_AND && must_wait(packet)) return false;
  if (type == PACKET_DISPATCH && is_held(packet->descriptor)) return false;
  if (type == PACKET_DISPATCH && !dispatch_loaded_kernel(queue->gpu, packet)) copy(packet->arguments);
  struct signal *completion = packet->completion;
  packet->header = PACKET_INVALID;
  *queue->read_index = index + 1;
  if (completion) completion->value--;
  return true;
}

static void *serve(void *argument) {
  struct queue *queue = argument;
  while (queue->is_running)
    if (!step(queue)) usleep(200);
  return NULL;
}

int create_queue(void *arguments) {
  static atomic_uint created;
  struct kfd_ioctl_create_queue_args *request = arguments;
  // Refused a DMA queue, the runtime copies with its kernel.
  if (request->queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE_AQL) return EINVAL;
  unsigned id = created++;
  if (id >= MAX_QUEUES) return ENOMEM;
  struct queue *queue = &queues[id];
  queue->ring = (void *)request->ring_base_address;
  queue->length = request->ring_size / sizeof(struct packet);
  queue->gpu = request->gpu_id / ID_STEP - 1;
  queue->read_index = (void *)request->read_pointer_address;
  queue->write_index = (void *)request->write_pointer_address;
  queue->is_running = true;
  request->queue_id = id;
  request->doorbell_offset = 8 * id;
  return pthread_create(&queue->thread, NULL, serve, queue);
}

int destroy_queue(void *arguments) {
  unsigned id = ((struct kfd_ioctl_destroy_queue_args *)arguments)->queue_id;
  if (id >= MAX_QUEUES || !atomic_exchange(&queues[id].is_running, false)) return EINVAL;
  return pthread_join(queues[id].thread, NULL);
}
