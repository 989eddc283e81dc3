// Streams and events.
#include <algorithm>

#include "graph.h"

namespace manygpu::emulator {
namespace {

constexpr u32 kNoTiming = 2, kExternal = 1;  // hipEventDisableTiming, hipEventRecordExternal
constexpr u64 kPerThread = 2;

struct StreamCallback {
  void (*function)(Stream*, Status, void*);
  Stream* stream;
  void* argument;

  static void call_once(void* self) {
    const std::unique_ptr<StreamCallback> callback(static_cast<StreamCallback*>(self));
    callback->function(callback->stream, kSuccess, callback->argument);
  }
};

Event& uncaptured(Event* handle) {
  Event& event = handles<Event>()[handle];
  require(event.capture.expired(), kCapturedEvent);
  return event;
}

Stream& stream_to_wait_for(Stream* handle) {
  Stream& stream = stream_of(handle);
  refuse_during_capture(stream);
  if (&stream != &stream_of(nullptr)) refuse_unless_capture_is_relaxed();
  return stream;
}

}  // namespace

Stream& stream_of(Stream* handle) {
  thread_local Stream own;
  if (u64(handle) == kPerThread) return own;
  return u64(handle) < kPerThread ? the<Stream>() : handles<Stream>()[handle];
}

void perform(const Work& work) {
  if (const auto* call = std::get_if<KernelCall>(&work)) perform(*call);
  if (const auto* copy = std::get_if<Copy>(&work)) perform(*copy);
  if (const auto* fill = std::get_if<Fill>(&work)) perform(*fill);
  if (const auto* call = std::get_if<HostCall>(&work)) call->function(call->argument);
  if (const auto* made = std::get_if<Allocation>(&work)) device().memory.revive(made->start);
  if (const auto* freed = std::get_if<Release>(&work)) release(freed->start);
  const auto* record = std::get_if<EventRecord>(&work);
  if (record && handles<Event>().has(record->event)) {
    Event& event = handles<Event>()[record->event];
    event = {event.flags, std::chrono::steady_clock::now()};
  }
}

HIP_CALL hipStreamCreateWithPriority(Stream** stream, u32 flags, int priority) {
  return api([&] {
    require(flags <= 1);
    at(stream) = handles<Stream>().add({flags, std::clamp(priority, -1, 1)});
  });
}

HIP_CALL hipStreamCreateWithFlags(Stream** stream, u32 flags) {
  return hipStreamCreateWithPriority(stream, flags, 0);
}
HIP_CALL hipStreamCreate(Stream** stream) { return hipStreamCreateWithFlags(stream, 0); }
HIP_ALIAS(hipExtStreamCreateWithCUMask, hipStreamCreate);

HIP_CALL hipStreamDestroy(Stream* stream) {
  return api([&] { handles<Stream>().remove(stream); });
}

HIP_CALL hipDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return api([&] {
    if (least) *least = 1;
    if (greatest) *greatest = -1;
  });
}

HIP_CALL hipStreamSynchronize(Stream* stream) {
  return api([&] { await(stream_to_wait_for(stream)), synchronise(); });
}
HIP_ALIAS(hipStreamSynchronize_spt, hipStreamSynchronize);

Status finished(Status status) {
  if (status) return status;
  return api([] {
    refuse_during_any_capture(kCaptureImplicit), await(stream_of(nullptr)), synchronise();
  });
}

HIP_CALL hipStreamQuery(Stream* stream) {
  return api([&] { require(!is_busy(stream_to_wait_for(stream)), kNotReady), synchronise(); });
}
HIP_ALIAS(hipStreamQuery_spt, hipStreamQuery);

HIP_CALL hipStreamGetFlags(Stream* stream, u32* flags) {
  return api([&] { at(flags) = stream_of(stream).flags; });
}
HIP_ALIAS(hipStreamGetFlags_spt, hipStreamGetFlags);

HIP_CALL hipStreamGetPriority(Stream* stream, int* priority) {
  return api([&] { at(priority) = stream_of(stream).priority; });
}
HIP_ALIAS(hipStreamGetPriority_spt, hipStreamGetPriority);

HIP_CALL hipStreamGetDevice(Stream* stream, int* ordinal) {
  return api([&] { stream_of(stream), at(ordinal) = 0; });
}

MANYGPU_EXPORT int hipGetStreamDeviceId(Stream* stream) {
  int ordinal = -1;
  hipStreamGetDevice(stream, &ordinal);
  return ordinal;
}

HIP_CALL hipStreamGetId(Stream* stream, u64* id) {
  return api([&] { at(id) = u64(&stream_of(stream)); });
}

HIP_CALL hipLaunchHostFunc(Stream* stream, void (*function)(void*), void* argument) {
  return api([&] { require(function), enqueue(stream, HostCall{function, argument}); });
}
HIP_ALIAS(hipLaunchHostFunc_spt, hipLaunchHostFunc);

HIP_CALL hipStreamAddCallback(Stream* stream, void (*function)(Stream*, Status, void*),
                              void* argument, u32 flags) {
  return api([&] {
    require(function && flags == 0);
    refuse_during_capture(stream_of(stream));
    enqueue(stream,
            HostCall{StreamCallback::call_once, new StreamCallback{function, stream, argument}});
  });
}
HIP_ALIAS(hipStreamAddCallback_spt, hipStreamAddCallback);

HIP_CALL hipEventCreateWithFlags(Event** event, u32 flags) {
  return api([&] { at(event) = handles<Event>().add({flags}); });
}
HIP_CALL hipEventCreate(Event** event) { return hipEventCreateWithFlags(event, 0); }

HIP_CALL hipEventDestroy(Event* event) {
  return api([&] { handles<Event>().remove(event); });
}

HIP_CALL hipEventRecordWithFlags(Event* handle, Stream* stream, u32 flags) {
  return api([&] {
    Event& event = handles<Event>()[handle];
    if (!stream_of(stream).capture || flags & kExternal)
      return enqueue(stream, EventRecord{handle});
    event.capture = stream_of(stream).capture;
    event.last_captured = stream_of(stream).last_captured;
  });
}

HIP_CALL hipEventRecord(Event* event, Stream* stream) {
  return hipEventRecordWithFlags(event, stream, 0);
}
HIP_ALIAS(hipEventRecord_spt, hipEventRecord);

// This is how a stream joins another's capture, and how it is joined again.
HIP_CALL hipStreamWaitEvent(Stream* handle, Event* awaited, u32) {
  return api([&] {
    Stream& stream = stream_of(handle);
    const Event& event = handles<Event>()[awaited];
    const auto capture = event.capture.lock();
    if (!capture) return stream.capture ? void() : enqueue(handle, EventWait{awaited});
    require(!stream.capture || stream.capture == capture, kCaptureUnsupported);
    stream.capture = capture;
    for (Node* node : event.last_captured) {
      if (!std::ranges::count(stream.last_captured, node)) stream.last_captured.push_back(node);
    }
  });
}
HIP_ALIAS(hipStreamWaitEvent_spt, hipStreamWaitEvent);

HIP_CALL hipEventSynchronize(Event* event) {
  return api([&] { await(uncaptured(event)), synchronise(); });
}

HIP_CALL hipEventQuery(Event* event) {
  return api([&] { require(!is_busy(uncaptured(event)), kNotReady), synchronise(); });
}

// This is the emulator's own time, which says nothing of a GPU's.
HIP_CALL hipEventElapsedTime(float* milliseconds, Event* first, Event* second) {
  return api([&] {
    const Event &start = handles<Event>()[first], &stop = handles<Event>()[second];
    require(!is_busy(start) && !is_busy(stop), kNotReady);
    require(start.recorded && stop.recorded && !((start.flags | stop.flags) & kNoTiming),
            kInvalidHandle);
    at(milliseconds) =
        std::chrono::duration<float, std::milli>(*stop.recorded - *start.recorded).count();
  });
}

}  // namespace manygpu::emulator
