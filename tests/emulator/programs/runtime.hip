// What real programs call, each with a result that shows that the call did its work.
#include "check.h"

#include <hip/hip_cooperative_groups.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cmath>

__device__ int table[4] = {1, 2, 3, 4};
__constant__ int factor;
__managed__ int counter = 5;

extern "C" __global__ void add(int* data, int amount) { data[threadIdx.x] += amount; }
__global__ void scale_table() { table[threadIdx.x] *= factor, atomicAdd(&counter, 1); }

__global__ void say() {
  if (threadIdx.x % 64 == 1) {
    printf("block %d thread %u: %s %5.2f %lld %*c%%\n", int(blockIdx.x), threadIdx.x,
           "a text that is too long for one packet of the hostcall buffer", 1.5, -1LL << 40, 3,
           'x');
  }
}

__global__ void use_the_heap(int** kept, int* out, bool makes) {
  if (makes) *(kept[threadIdx.x] = static_cast<int*>(malloc(64))) = threadIdx.x * 3;
  if (!makes) out[threadIdx.x] = *kept[threadIdx.x], free(kept[threadIdx.x]);
}

__global__ void read_the_next_block(int* data, int* out) {
  data[blockIdx.x] = blockIdx.x + 1;
  cooperative_groups::this_grid().sync();
  out[blockIdx.x] = data[(blockIdx.x + 1) % gridDim.x];
}

__global__ void sum_in_any_order(float* sum, int* tickets) {
  float value = blockIdx.x;
  for (int step = 0; step < 2000; ++step) value = value * 0.999f + 0.37f;
  if (threadIdx.x == 0) atomicAdd(sum, value), tickets[1 + blockIdx.x] = atomicAdd(tickets, 1);
}

// The compiler makes these out of atomics on whole words, which end after the arrays do.
template <class T>
__global__ void add_to_narrow(T* data) {
  __shared__ T copies[3];
  copies[threadIdx.x] = data[threadIdx.x];
  for (T* each : {copies, data}) {
    __hip_atomic_fetch_add(each + threadIdx.x, T(2), __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  }
  __hip_atomic_fetch_or(data + threadIdx.x, T(copies[threadIdx.x] * 4), __ATOMIC_RELAXED,
                        __HIP_MEMORY_SCOPE_AGENT);
}

__global__ void say_where(unsigned* unit) { *unit = __smid(); }

__global__ void load_a_half(unsigned* data) {
  asm volatile("global_load_short_d16_hi %0, %1, off\ns_waitcnt 0" : "+v"(data[0]) : "v"(data + 1));
}

__global__ void read_a_buffer(int* data, int skipped) {
  const auto buffer = __builtin_amdgcn_make_buffer_rsrc(data, 0, 12, 0x31027000);
  data[threadIdx.x] = __builtin_amdgcn_raw_buffer_load_b32(buffer, 4 * threadIdx.x, skipped, 0);
}

#if !__HIP_NO_IMAGE_SUPPORT
#define READ_TEXTURE(value) *out = value
#else
#define READ_TEXTURE(value)
#endif

__global__ void look_up(float* out, hipTextureObject_t texture, float x, float y) {
  READ_TEXTURE(tex2D<float>(texture, x, y));
}

__global__ void look_along(float* out, hipTextureObject_t texture, float x) {
  READ_TEXTURE(tex1D<float>(texture, x));
}

__global__ void fetch(int* out, hipTextureObject_t texture, int at) {
  READ_TEXTURE(tex1Dfetch<short2>(texture, at).y);
}

__global__ void trigonometry(double* values) { values[threadIdx.x] = sin(values[threadIdx.x]); }
__global__ void powers(float* values) { values[threadIdx.x] = exp2f(values[threadIdx.x]); }

void streams() {
  int *pinned, *device, calls = 0;
  hipStream_t first, second;
  hipEvent_t start, stop;
  OK(hipHostMalloc(&pinned, 8));
  OK(hipMalloc(&device, 8));
  OK(hipStreamCreate(&first));
  OK(hipStreamCreateWithFlags(&second, hipStreamNonBlocking));
  OK(hipEventCreate(&start));
  OK(hipEventCreate(&stop));
  OK(hipEventRecord(start, first));
  OK(hipMemsetD32Async(device, 40, 2, first));
  add<<<1, 2, 0, first>>>(device, 2);
  OK(hipEventRecord(stop, first));
  OK(hipStreamWaitEvent(second, stop));
  OK(hipMemcpyAsync(pinned, device, 8, hipMemcpyDeviceToHost, second));
  OK(hipLaunchHostFunc(second, [](void* count) { ++*static_cast<int*>(count); }, &calls));
  OK(hipStreamSynchronize(second));
  float milliseconds = 0;
  OK(hipEventElapsedTime(&milliseconds, start, stop));
  EXPECT(pinned[1] == 42 && calls == 1 && milliseconds > 0);
  OK(hipStreamDestroy(first));
  EXPECT(hipStreamSynchronize(first) == hipErrorInvalidHandle);
}

// The function holds its stream, and one that waits for it, until this thread lets it go.
void held_stream() {
  int* data = managed<int>(3);
  std::atomic<bool> is_open = false;
  hipStream_t held, behind, free;
  hipEvent_t event;
  for (hipStream_t* each : {&held, &behind, &free}) OK(hipStreamCreate(each));
  OK(hipEventCreate(&event));
  const auto wait = [](hipStream_t, hipError_t, void* flag) {
    while (!*static_cast<std::atomic<bool>*>(flag)) usleep(100);
  };
  OK(hipStreamAddCallback(held, wait, &is_open, 0));
  add<<<1, 1, 0, held>>>(data, 1);
  OK(hipEventRecord(event, held));
  OK(hipStreamWaitEvent(behind, event));
  OK(hipMemcpyAsync(data + 1, data, 4, hipMemcpyDefault, behind));
  add<<<1, 1, 0, free>>>(data + 2, 3);
  OK(hipStreamSynchronize(free));
  EXPECT(hipStreamQuery(behind) == hipErrorNotReady && hipEventQuery(event) == hipErrorNotReady);
  EXPECT(data[0] == 0 && data[2] == 3);
  is_open = true;
  int copied = 0;
  OK(hipMemcpy(&copied, data + 1, 4, hipMemcpyDefault));
  EXPECT(copied == 1);
}

void last_error() {
  int version = 0;
  EXPECT(hipSetDevice(9) == hipErrorInvalidDevice);
  OK(hipRuntimeGetVersion(&version));
  EXPECT(version / 10000000 == HIP_VERSION_MAJOR);
  EXPECT(hipGetLastError() == (HIP_VERSION_MAJOR == 6 ? hipSuccess : hipErrorInvalidDevice));
}

void buffer_range() {
  int* data = managed<int>(4);
  data[2] = 5, data[3] = 6;
  read_a_buffer<<<1, 2>>>(data, 8);
  EXPECT(data[0] == 5 && data[1] == 0);
}

// CDNA's registers have ECC, and there a load into one half clears the other.
void half_load() {
  hipDeviceProp_t device;
  OK(hipGetDeviceProperties(&device, 0));
  unsigned* data = managed<unsigned>(2);
  data[0] = 0x11112222, data[1] = 0x3333;
  load_a_half<<<1, 1>>>(data);
  EXPECT(data[0] == (device.major == 9 ? 0x33330000 : 0x33332222));
}

void textures() {
  const unsigned char rows[2][3] = {{0, 51, 102}, {153, 204, 255}};
  const auto format = hipCreateChannelDesc<unsigned char>();
  hipResourceDesc resource{hipResourceTypeArray};
  int is_supported = 0;
  OK(hipDeviceGetAttribute(&is_supported, hipDeviceAttributeImageSupport, 0));
  const hipError_t status = hipMallocArray(&resource.res.array.array, &format, 3, 2);
  EXPECT(status == (is_supported ? hipSuccess : hipErrorNotSupported));
  if (!is_supported) return void(hipGetLastError());
  OK(hipMemcpy2DToArray(resource.res.array.array, 0, 0, rows, 3, 3, 2, hipMemcpyHostToDevice));
  unsigned char back[2] = {};
  OK(hipMemcpy2DFromArray(back, 1, resource.res.array.array, 2, 0, 1, 2, hipMemcpyDeviceToHost));
  EXPECT(back[0] == 102 && back[1] == 255);

  hipTextureObject_t texture;
  float* out = managed<float>(1);
  const auto gives = [&](float wanted, hipTextureAddressMode edge, hipTextureFilterMode filter,
                         float x, float y) {
    hipTextureDesc sampling{{edge, edge}, filter, hipReadModeNormalizedFloat};
    sampling.normalizedCoords = true;
    OK(hipCreateTextureObject(&texture, &resource, &sampling, nullptr));
    look_up<<<1, 1>>>(out, texture, x / 3, y / 2);
    OK(hipDestroyTextureObject(texture));
    return std::fabs(*out - wanted) < 1e-6f;
  };
  EXPECT(gives(1.0f, hipAddressModeClamp, hipFilterModePoint, 4.5f, 1.5f));
  EXPECT(gives(0.8f, hipAddressModeWrap, hipFilterModePoint, 4.5f, -0.5f));
  EXPECT(gives(0.4f, hipAddressModeMirror, hipFilterModePoint, 3.5f, -0.5f));
  EXPECT(gives(0.0f, hipAddressModeBorder, hipFilterModePoint, 3.5f, 1.5f));
  EXPECT(gives(0.35f, hipAddressModeClamp, hipFilterModeLinear, 0.75f, 1.0f));
  OK(hipFreeArray(resource.res.array.array));

  const hipTextureDesc bordered{
      {hipAddressModeBorder, hipAddressModeBorder}, hipFilterModePoint, hipReadModeNormalizedFloat};
  OK(hipMallocArray(&resource.res.array.array, &format, 3));
  OK(hipMemcpy2DToArray(resource.res.array.array, 0, 0, rows, 3, 3, 1, hipMemcpyHostToDevice));
  OK(hipCreateTextureObject(&texture, &resource, &bordered, nullptr));
  look_along<<<1, 1>>>(out, texture, 2.5f);
  EXPECT(*out == 0.4f);

  short2* pairs = managed<short2>(2);
  int* found = managed<int>(2);
  pairs[1].y = -7, found[1] = 1;
  resource = {hipResourceTypeLinear};
  resource.res.linear = {pairs, hipCreateChannelDesc<short2>(), 8};
  const hipTextureDesc plain{};
  OK(hipCreateTextureObject(&texture, &resource, &plain, nullptr));
  for (const int at : {1, 2}) fetch<<<1, 1>>>(found + at - 1, texture, at);
  EXPECT(found[0] == -7 && found[1] == 0);
}

void memory() {
  int own[6] = {1, 2, 3, 4, 5, 6}, back[2] = {}, *rows;
  size_t pitch;
  OK(hipMallocPitch(&rows, &pitch, 12, 2));
  OK(hipMemcpy2D(rows, pitch, own, 12, 12, 2, hipMemcpyHostToDevice));
  OK(hipMemcpy2D(back, 4, rows + 2, pitch, 4, 2, hipMemcpyDefault));
  EXPECT(back[0] == 3 && back[1] == 6);
  EXPECT(hipMemset(rows, 0, 2 * pitch + 1) == hipErrorInvalidValue);
  EXPECT(hipMemcpy(rows + pitch, own, 4, hipMemcpyDefault) == hipErrorInvalidValue);
  hipPointerAttribute_t facts;
  OK(hipPointerGetAttributes(&facts, rows + 1));
  EXPECT(facts.type == hipMemoryTypeDevice);
  OK(hipHostRegister(own, sizeof own, 0));
  add<<<1, 6>>>(own, 10);
  OK(hipHostUnregister(own));
  EXPECT(own[5] == 16);
  EXPECT(hipFree(rows + 1) == hipErrorInvalidValue);
  EXPECT(hipMalloc(&rows, size_t{1} << 50) == hipErrorOutOfMemory);
}

void symbols() {
  int three = 3, last = 0;
  OK(hipMemcpyToSymbol(factor, &three, 4));
  scale_table<<<1, 4>>>();
  OK(hipMemcpyFromSymbol(&last, table, 4, 12));
  EXPECT(last == 12 && counter == 9);
  EXPECT(hipMemcpyFromSymbol(&last, table, 4, 16) == hipErrorInvalidValue);
}

void pools() {
  hipMemPool_t pool;
  uint64_t used = 0, most = 0;
  int* data;
  OK(hipDeviceGetDefaultMemPool(&pool, 0));
  OK(hipMallocAsync(&data, 400, 0));
  add<<<1, 100>>>(data, 1);
  OK(hipFreeAsync(data, 0));
  OK(hipMemPoolGetAttribute(pool, hipMemPoolAttrUsedMemCurrent, &used));
  OK(hipMemPoolGetAttribute(pool, hipMemPoolAttrUsedMemHigh, &most));
  EXPECT(used == 0 && most == 400);
}

void captured_graph() {
  int* data = managed<int>(1);
  hipStream_t main, side;
  hipEvent_t event;
  hipGraph_t graph;
  hipGraphExec_t instance;
  OK(hipStreamCreate(&main));
  OK(hipStreamCreate(&side));
  OK(hipEventCreate(&event));
  OK(hipStreamBeginCapture(main, hipStreamCaptureModeGlobal));
  add<<<1, 1, 0, main>>>(data, 1);
  OK(hipEventRecord(event, main));
  OK(hipStreamWaitEvent(side, event));
  add<<<1, 1, 0, side>>>(data, 10);
  OK(hipEventRecord(event, side));
  OK(hipStreamWaitEvent(main, event));
  OK(hipStreamEndCapture(main, &graph));
  OK(hipGraphInstantiate(&instance, graph, nullptr, nullptr, 0));
  OK(hipGraphDestroy(graph));
  EXPECT(*data == 0);
  for (int run = 0; run < 2; ++run) OK(hipGraphLaunch(instance, main));
  EXPECT(*data == 22);
}

// A graph's memory is freed in each launch, and is there again in the next.
void graph_memory() {
  int *total = managed<int>(1), *spare;
  const hipStream_t stream = hipStreamPerThread;
  hipGraph_t graph;
  hipGraphExec_t instance;
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  OK(hipMallocAsync(&spare, 4, stream));
  OK(hipMemcpyAsync(spare, total, 4, hipMemcpyDefault, stream));
  add<<<1, 1, 0, stream>>>(spare, 3);
  OK(hipMemcpyAsync(total, spare, 4, hipMemcpyDefault, stream));
  OK(hipFreeAsync(spare, stream));
  OK(hipStreamEndCapture(stream, &graph));
  OK(hipGraphInstantiateWithFlags(&instance, graph, 0));
  for (int run = 0; run < 2; ++run) OK(hipGraphLaunch(instance, stream));
  EXPECT(*total == 6);
}

template <class Call>
hipError_t during_capture(hipStreamCaptureMode mode, Call call) {
  hipGraph_t graph;
  OK(hipStreamBeginCapture(hipStreamPerThread, mode));
  const hipError_t status = call();
  EXPECT(hipStreamEndCapture(hipStreamPerThread, &graph) ==
         (status ? hipErrorStreamCaptureInvalidated : hipSuccess));
  return status;
}

// These are the results that the source of AMD's runtime gives.
void capture_rules() {
  const auto global = hipStreamCaptureModeGlobal, local = hipStreamCaptureModeThreadLocal,
             relaxed = hipStreamCaptureModeRelaxed;
  const auto refused = hipErrorStreamCaptureUnsupported, implicit = hipErrorStreamCaptureImplicit;
  int* data = managed<int>(2);
  hipStream_t other;
  OK(hipStreamCreate(&other));
  static const auto allocate = [] {
    void* start;
    return hipMalloc(&start, 4);
  };
  const auto allocate_in_a_thread = [] {
    pthread_t thread;
    void* status;
    pthread_create(&thread, nullptr, [](void*) { return (void*)long{allocate()}; }, nullptr);
    return pthread_join(thread, &status), hipError_t(long(status));
  };
  EXPECT(during_capture(local, allocate) == refused);
  OK(during_capture(relaxed, allocate));
  EXPECT(during_capture(global, allocate_in_a_thread) == refused);
  OK(during_capture(local, allocate_in_a_thread));
  EXPECT(during_capture(global, [&] { return hipFree(data); }) == refused);
  EXPECT(during_capture(global, [&] { return hipStreamSynchronize(other); }) == refused);
  EXPECT(during_capture(relaxed, hipDeviceSynchronize) == refused);
  EXPECT(during_capture(relaxed, [&] { return hipMemset(data, 0, 4); }) == implicit);
  EXPECT(during_capture(global, [&] { return hipMemcpyDtoD(data, data + 1, 4); }) == implicit);
  hipStreamCaptureMode own = relaxed;
  OK(hipThreadExchangeStreamCaptureMode(&own));
  OK(during_capture(global, allocate));
  OK(hipThreadExchangeStreamCaptureMode(&own));
  OK(hipFree(data));
}

void compute_unit() {
  unsigned* unit = managed<unsigned>(1);
  *unit = 99;
  say_where<<<1, 1>>>(unit);
  EXPECT(*unit == 0);
}

void narrow_atomics() {
  auto* bytes = managed<unsigned char>(3);
  auto* shorts = managed<unsigned short>(3);
  add_to_narrow<<<1, 3>>>(bytes);
  add_to_narrow<<<1, 3>>>(shorts);
  EXPECT(bytes[2] == 10 && shorts[2] == 10);
}

void built_graph() {
  int *data = managed<int>(1), amount = 7;
  void* arguments[] = {&data, &amount};
  hipKernelNodeParams call{dim3(1), nullptr, reinterpret_cast<void*>(add), dim3(1), arguments, 0};
  hipMemsetParams fill{data, 4, 1, 0, 100, 1};
  hipGraph_t graph;
  hipGraphNode_t adding, filling;
  hipGraphExec_t instance;
  OK(hipGraphCreate(&graph, 0));
  OK(hipGraphAddKernelNode(&adding, graph, nullptr, 0, &call));
  OK(hipGraphAddMemsetNode(&filling, graph, nullptr, 0, &fill));
  OK(hipGraphAddDependencies(graph, &filling, &adding, 1));
  OK(hipGraphInstantiateWithFlags(&instance, graph, 0));
  amount = 8;
  OK(hipGraphLaunch(instance, 0));
  EXPECT(*data == 107);
  OK(hipGraphExecKernelNodeSetParams(instance, adding, &call));
  OK(hipGraphLaunch(instance, 0));
  EXPECT(*data == 108);
}

void cooperative() {
  int per_unit = 0;
  hipDeviceProp_t device;
  OK(hipGetDeviceProperties(&device, 0));
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&per_unit, read_the_next_block, 256, 0));
  const int blocks = per_unit * device.multiProcessorCount;
  EXPECT(device.cooperativeLaunch && blocks > 1);
  int *data = managed<int>(blocks), *out = managed<int>(blocks);
  void* arguments[] = {&data, &out};
  OK(hipLaunchCooperativeKernel(read_the_next_block, blocks, 256, arguments, 0, 0));
  for (int at = 0; at < blocks; ++at) EXPECT(out[at] == (at + 1) % blocks + 1);
  EXPECT(hipLaunchCooperativeKernel(read_the_next_block, blocks + 1, 256, arguments, 0, 0) ==
         hipErrorCooperativeLaunchTooLarge);
}

// The test has taken this program's own bundle out into a file.
void modules() {
  hipModule_t module;
  hipFunction_t function;
  EXPECT(hipModuleLoad(&module, "absent") == hipErrorFileNotFound);
  OK(hipModuleLoad(&module, "bundle"));
  EXPECT(hipModuleGetFunction(&function, module, "absent") == hipErrorNotFound);
  OK(hipModuleGetFunction(&function, module, "add"));
  struct {
    int* data = managed<int>(1);
    int amount = 6;
  } packed;
  size_t size = sizeof packed;
  void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   HIP_LAUNCH_PARAM_END};
  OK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra));
  EXPECT(*packed.data == 6);
  OK(hipModuleUnload(module));
}

void heap() {
  int **kept = managed<int*>(8), *out = managed<int>(8);
  for (const bool makes : {true, false}) use_the_heap<<<1, 8>>>(kept, out, makes);
  EXPECT(out[7] == 21 && kept[0] != kept[1]);
}

void* add_often(void* data) {
  for (int run = 0; run < 50; ++run) add<<<1, 1>>>(static_cast<int*>(data), 1);
  return nullptr;
}

void threads_and_a_fork() {
  int *data = managed<int>(2), status = -1;
  pthread_t other;
  pthread_create(&other, nullptr, add_often, data + 1);
  if (fork() == 0) add<<<1, 1>>>(data, 3), _exit(*data);
  add_often(data);
  pthread_join(other, nullptr);
  wait(&status);
  EXPECT(data[0] == 50 && data[1] == 50 && WEXITSTATUS(status) == 3);
}

void heard_refusal() {
  add<<<1, 2048>>>(nullptr, 0);
  EXPECT(hipGetLastError() == hipErrorInvalidConfiguration);
  OK(hipGetLastError());
}

void mathematics() {
  double* angles = managed<double>(64);
  float* exponents = managed<float>(64);
  for (int at = 0; at < 64; ++at) angles[at] = std::pow(6e4, at), exponents[at] = at * 4.3f - 148;
  trigonometry<<<1, 64>>>(angles);
  powers<<<1, 64>>>(exponents);
  for (int at = 0; at < 64; ++at) {
    EXPECT(std::fabs(angles[at] - std::sin(std::pow(6e4, at))) < 1e-15);
    const float wanted = std::exp2(at * 4.3f - 148);
    EXPECT(std::fabs(exponents[at] - wanted) <= 2e-7f * wanted + 2e-45f);
  }
}

void order() {
  float* sum = managed<float>(1);
  int* tickets = managed<int>(501);
  sum_in_any_order<<<500, 64>>>(sum, tickets);
  for (int at = 0; at < 500; ++at) EXPECT(tickets[1 + at] == at);
  std::printf("%a\n", *sum);
}

int main(int count, char** names) {
  const Case cases[] = {
      {"streams", streams},
      {"held-stream", held_stream},
      {"last-error", last_error},
      {"buffer-range", buffer_range},
      {"half-load", half_load},
      {"textures", textures},
      {"memory", memory},
      {"symbols", symbols},
      {"pools", pools},
      {"captured-graph", captured_graph},
      {"built-graph", built_graph},
      {"graph-memory", graph_memory},
      {"capture-rules", capture_rules},
      {"narrow-atomics", narrow_atomics},
      {"compute-unit", compute_unit},
      {"profiler", [] { EXPECT(hipProfilerStart() == hipErrorNotSupported); }},
      {"cooperative", cooperative},
      {"modules", modules},
      {"heap", heap},
      {"threads-and-a-fork", threads_and_a_fork},
      {"heard-refusal", heard_refusal},
      {"mathematics", mathematics},
      {"order", order},
      {"printf", [] { say<<<2, 65>>>(); }},
  };
  return run_cases(cases, count, names);
}
