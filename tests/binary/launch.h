// What clang needs of HIP's headers to compile a kernel. The real ones take seconds for each pass.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))

struct dim3 {
  unsigned x, y, z;
};

extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
