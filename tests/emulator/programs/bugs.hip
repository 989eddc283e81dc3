// Planted faults, each beside its repair. A comment names each line that a finding must give.
#include "check.h"

__global__ void store(int* data) {
  data[blockIdx.x * blockDim.x + threadIdx.x] = 1;  // store
}

__global__ void count(int* data, int at) {
  atomicAdd(data + at, 1);  // count
}

__global__ void count_wide(int* data) {
  atomicAdd(reinterpret_cast<unsigned long long*>(data + 1), 1);
}

template <bool kWaits>
__global__ void reverse(int* out) {
  __shared__ int tile[128];
  tile[threadIdx.x] = threadIdx.x;  // fill
  if (kWaits) __syncthreads();
  out[threadIdx.x] = tile[127 - threadIdx.x];  // take
}

template <bool kWaits>
__global__ void reuse(int* out) {
  __shared__ int tile[128];
  tile[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = tile[127 - threadIdx.x];  // first use
  if (kWaits) __syncthreads();
  tile[threadIdx.x] = -1 - threadIdx.x;  // refill
  __syncthreads();
  out[threadIdx.x] += tile[127 - threadIdx.x];
}

template <bool kWaits>
__global__ void histogram(int* out) {
  __shared__ int bins[4];
  if (threadIdx.x < 4) bins[threadIdx.x] = 0;  // clear
  if (kWaits) __syncthreads();
  atomicAdd(&bins[threadIdx.x % 4], 1);  // tally
  __syncthreads();
  out[threadIdx.x] = bins[threadIdx.x % 4];
}

// Each thread takes a place from a count. `missing` is the barrier that is left out.
__global__ void enlist(int* out, int missing) {
  __shared__ int length, list[128];
  if (threadIdx.x == 0) length = 0;  // empty
  if (missing != 1) __syncthreads();
  const int place = atomicAdd(&length, 1);  // take a place
  list[place % 128] = threadIdx.x;          // enter
  if (missing != 2) __syncthreads();
  out[threadIdx.x] = list[127 - threadIdx.x];  // look up
}

// The count alone orders the waves, and the last one to arrive adds up.
__global__ void last_wave_sums(int* out) {
  __shared__ int arrived, parts[4];
  if (threadIdx.x == 0) arrived = 0;
  __syncthreads();
  if (threadIdx.x % 64) return;
  parts[threadIdx.x / 64] = threadIdx.x;
  __threadfence_block();
  if (atomicAdd(&arrived, 1) < 3) return;
  __threadfence_block();
  *out = parts[0] + parts[1] + parts[2] + parts[3];
}

// All but the first 8 threads write to a spare place, as rocPRIM's sorts do.
__global__ void discard(int* out, int looked_at) {
  __shared__ volatile int kept[9];
#pragma unroll
  for (int turn = 0; turn < 3; ++turn) kept[min(threadIdx.x, 8u)] = threadIdx.x + turn;  // discard
  __syncthreads();
  out[threadIdx.x] = kept[looked_at];
  __syncthreads();
  if (threadIdx.x == 0) kept[8] = 0;
  __syncthreads();
  out[threadIdx.x] += kept[8];
}

// Two waves share each word, and all write the same flag: neither is a race.
__global__ void interleave(int* out) {
  __shared__ volatile char bytes[128];
  __shared__ volatile int flag;
  bytes[threadIdx.x % 64 * 2 + threadIdx.x / 64] = threadIdx.x;
  flag = 1;
  __syncthreads();
  out[threadIdx.x] = bytes[threadIdx.x] + flag;
}

#if defined(__GFX12__)
#define LOAD "global_load_b32"
#define WAIT(count) "s_wait_loadcnt " #count
#else
#define LOAD "global_load_dword"
#define WAIT(count) "s_waitcnt vmcnt(" #count ")"
#endif

// Waiting until one load is left is enough for the first of two, and not for the second.
template <int kUsed>
__global__ void two_loads(int* data) {
  int first, second, sum;
  asm volatile(LOAD " %0, %2, off\n" LOAD " %1, %2, off\n" WAIT(1)  // loads
               : "=&v"(first), "=&v"(second)
               : "v"(data + threadIdx.x));
  asm volatile("v_mov_b32 %0, %1" : "=v"(sum) : "v"(kUsed == 1 ? first : second));  // use
  asm volatile(WAIT(0) : "+v"(first), "+v"(second));
  data[threadIdx.x] = sum;
}

__global__ void insist(int value) { assert(value == 1); }
__global__ void spin(volatile int* flag) {
  while (!*flag) continue;
}

__global__ void cube(int* data) {
  if (*data) asm volatile("v_cubeid_f32 v0, v0, v0, v0" ::: "v0");
}

int* allocate() {
  int* data;
  OK(hipMalloc(&data, 100 * sizeof(int)));  // allocate
  return data;
}

void far_overrun() {
  int *data = allocate(), *next;
  OK(hipMalloc(&next, 1 << 22));
  count<<<1, 1>>>(data, 500'000);
}

void registered_overrun() {
  static int data[200];
  OK(hipHostRegister(data, 100 * sizeof(int), 0));  // allocate
  count<<<1, 1>>>(data, 100);
}

void after_free() {
  int* data = allocate();
  OK(hipFree(data));  // free
  allocate();
  store<<<1, 1>>>(data);
}

void after_free_async() {
  int* data;
  OK(hipMallocAsync(&data, 4, 0));
  OK(hipFreeAsync(data, 0));
  (void)hipMemset(data, 0, 4);
}

void after_free_in_a_graph() {
  int* data;
  hipGraph_t graph;
  hipGraphExec_t instance;
  OK(hipStreamBeginCapture(hipStreamPerThread, hipStreamCaptureModeGlobal));
  OK(hipMallocAsync(&data, 4, hipStreamPerThread));
  OK(hipFreeAsync(data, hipStreamPerThread));
  store<<<1, 1, 0, hipStreamPerThread>>>(data);
  OK(hipStreamEndCapture(hipStreamPerThread, &graph));
  OK(hipGraphInstantiateWithFlags(&instance, graph, 0));
  (void)hipGraphLaunch(instance, 0);
}

void unheard_refusal() {
  store<<<1, 2048>>>(nullptr);  // launch
}

void freed_twice() {
  int* data = allocate();
  OK(hipFree(data));
  EXPECT(hipFree(data) == hipErrorInvalidValue);
}

void destroyed_stream() {
  hipStream_t stream;
  OK(hipStreamCreate(&stream));
  OK(hipStreamDestroy(stream));
  store<<<1, 1, 0, stream>>>(allocate());
}

void waiting_callback() {
  OK(hipLaunchHostFunc(0, [](void*) { (void)hipDeviceSynchronize(); }, nullptr));
  (void)hipDeviceSynchronize();
}

void repaired() {
  int* out = managed<int>(128);
  reverse<true><<<2, 128>>>(out);
  reuse<true><<<2, 128>>>(out);
  histogram<true><<<2, 128>>>(out);
  EXPECT(out[0] == 32);
  enlist<<<2, 128>>>(out, 0);
  last_wave_sums<<<2, 256>>>(out);
  EXPECT(out[0] == 384);
  discard<<<2, 128>>>(out, 7);
  interleave<<<2, 128>>>(out);
  two_loads<1><<<1, 64>>>(out);
  insist<<<1, 1>>>(1);
  cube<<<1, 1>>>(managed<int>(1));
}

int main(int total, char** names) {
  const Case cases[] = {
      {"repaired", repaired},
      {"overrun", [] { store<<<2, 64>>>(allocate()); }},
      {"far-overrun", far_overrun},
      {"registered-overrun", registered_overrun},
      {"underrun", [] { count<<<1, 1>>>(allocate(), -1); }},
      {"host-pointer", [] { store<<<1, 1>>>(new int); }},
      {"after-free", after_free},
      {"after-free-async", after_free_async},
      {"after-free-in-a-graph", after_free_in_a_graph},
      {"misaligned", [] { count_wide<<<1, 1>>>(allocate()); }},
      {"freed-twice", freed_twice},
      {"destroyed-stream", destroyed_stream},
      {"waiting-callback", waiting_callback},
      {"spinning-blocks", [] { spin<<<128, 1>>>(managed<int>(1)); }},
      {"read-after-write", [] { reverse<false><<<1, 128>>>(managed<int>(128)); }},
      {"write-after-read", [] { reuse<false><<<1, 128>>>(managed<int>(128)); }},
      {"atomic-after-write", [] { histogram<false><<<1, 128>>>(managed<int>(128)); }},
      {"count-after-write", [] { enlist<<<1, 128>>>(managed<int>(128), 1); }},
      {"read-after-count", [] { enlist<<<1, 128>>>(managed<int>(128), 2); }},
      {"write-after-write", [] { discard<<<1, 128>>>(managed<int>(128), 8); }},
      {"early-use", [] { two_loads<2><<<1, 64>>>(managed<int>(64)); }},
      {"assert", [] { insist<<<1, 1>>>(2); }},
      {"spin", [] { spin<<<1, 1>>>(managed<int>(1)); }},
      {"unheard-refusal", unheard_refusal},
      {"quick-exit", [] { std::_Exit(0); }},
      {"unknown-instruction", [] { cube<<<1, 1>>>(allocate()); }},
      {"unknown-call", [] { (void)hipIpcCloseMemHandle(nullptr); }},
      {"exit-7", [] { std::exit(7); }},
      {"abort", [] { std::abort(); }},
  };
  return run_cases(cases, total, names);
}
