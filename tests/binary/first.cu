// Every kind of kernel name, and a device function that is not a kernel.

__device__ __attribute__((noinline)) float square(float x) { return x * x; }

extern "C" __global__ void plain(float* p) { *p = square(*p); }

static __global__ void internal(float* p) { *p = 3; }

template <class T>
__global__ void generic(T* p) {
  *p += 1;
}

void* kept[] = {(void*)internal, (void*)generic<int>};
