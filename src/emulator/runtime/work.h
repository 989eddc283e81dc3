// What a stream or a graph is given to do.
#pragma once

#include <chrono>
#include <variant>

#include "memory.h"

namespace manygpu::emulator {

struct Node;
struct Graph;
struct Capture;

struct Stream {
  u32 flags = 0;
  int priority = 0;
  std::shared_ptr<Capture> capture = {};
  std::vector<Node*> last_captured = {};
};

struct Event {
  u32 flags = 0;
  std::optional<std::chrono::steady_clock::time_point> recorded = {};
  std::weak_ptr<Capture> capture = {};
  std::vector<Node*> last_captured = {};
};

struct Extent {
  size_t x, y, z;
};

struct Pitched {  // hipPitchedPtr
  void* start;
  size_t pitch, width, height;
};

struct Copy {  // hipMemcpy3DParms
  struct Side {
    void* array;
    Extent position;
    Pitched memory;
  } from, to;
  Extent extent;
  int direction;  // hipMemcpyKind

  static Copy linear(void* to, const void* from, size_t size, int direction);
};

struct Fill {  // hipMemsetParams
  void* start;
  u32 element_size;
  size_t height, pitch;
  u32 value;
  size_t width;  // in elements
};

struct HostCall {  // hipHostNodeParams
  void (*function)(void*);
  void* argument;
};

struct KernelCall {
  const void* function;
  Launch launch;
};

struct ChildGraph {
  std::shared_ptr<Graph> graph;
};
struct Nothing {};
struct EventWait {
  Event* event;
};
struct EventRecord {
  Event* event;
};
struct Allocation {
  void* start;
};
struct Release {
  void* start;
};

// Up to EventRecord, in the order of hipGraphNodeType.
using Work = std::variant<KernelCall, Copy, Fill, HostCall, ChildGraph, Nothing, EventWait,
                          EventRecord, Allocation, Release>;

void perform(const KernelCall& call);
void perform(const Copy& copy);
void perform(const Fill& fill);
void perform(const Work& work);

// The default streams have small numbers for handles.
Stream& stream_of(Stream* handle);
// Does the work as soon as it may, or adds it to the graph that the stream is capturing.
void enqueue(Stream* handle, Work work);
bool is_busy(const Stream& stream);
bool is_busy(const Event& event);
// These let go of the runtime's lock while they wait.
void await(const Stream& stream);
void await(const Event& event);
void await_device();
// Makes a call that waits for the default stream out of the result of one that does not.
Status finished(Status status);

// A call that cannot be part of a graph fails during a capture, and spoils it. These are the rules
// for one that waits for a stream, one that waits for the device, and one such as hipMalloc.
void refuse_during_capture(Stream& stream);
void refuse_during_any_capture(Status status);
void refuse_unless_capture_is_relaxed();

// Takes the arguments from `pointers`, or else from a buffer that `extra` names.
KernelCall kernel_call(const void* function, Dim3 grid, Dim3 block, size_t dynamic_lds,
                       void** pointers, void** extra);
// The address of these bytes of a __device__ variable.
void* in_variable(const void* variable, size_t offset, size_t size);
void return_to_pool(const Region& region);

}  // namespace manygpu::emulator
