// Prints MIOpen's solutions for one of ResNet's convolutions. Their times come from its database.
#include "clients.h"

#include <stdio.h>

// miopenFloat and miopenConvolution.
enum { F32 = 1, CONVOLUTION = 0, MAX_SOLUTIONS = 8 };

struct solution {
  float milliseconds;
  size_t workspace;
  uint64_t id;
  int algorithm;
};

typedef int miopenCreate(void **handle);
typedef int miopenCreateTensorDescriptor(void **tensor);
typedef int miopenSet4dTensorDescriptor(void *tensor, int type, int n, int c, int h, int w);
typedef int miopenCreateConvolutionDescriptor(void **convolution);
typedef int miopenInitConvolutionDescriptor(void *convolution, int mode, int pad_h, int pad_w,
                                            int stride_h, int stride_w, int gap_h, int gap_w);
typedef int miopenConvolutionForwardGetSolution(void *handle, void *weights, void *input,
                                                void *convolution, void *output, size_t wanted,
                                                size_t *count, struct solution *solutions);

static void *new_tensor(int n, int c, int side) {
  void *tensor;
  CALL(miopenCreateTensorDescriptor, &tensor);
  CALL(miopenSet4dTensorDescriptor, tensor, F32, n, c, side, side);
  return tensor;
}

void use_miopen(int thread) {
  void *handle, *convolution;
  CALL(miopenCreate, &handle);
  CALL(miopenCreateConvolutionDescriptor, &convolution);
  CALL(miopenInitConvolutionDescriptor, convolution, CONVOLUTION, 1, 1, 1, 1, 1, 1);
  void *image = new_tensor(64 << thread, 64, 56);
  struct solution solutions[MAX_SOLUTIONS];
  size_t count = 0;
  CALL(miopenConvolutionForwardGetSolution, handle, new_tensor(64, 64, 3), image, convolution, image,
       MAX_SOLUTIONS, &count, solutions);
  for (size_t i = 0; i < count; i++)
    printf("solution %lu takes %f ms\n", solutions[i].id, solutions[i].milliseconds);
}
