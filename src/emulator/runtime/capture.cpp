// Recording what a stream is given, as a graph.
#include "graph.h"

namespace manygpu::emulator {
namespace {

using Captures = std::vector<std::weak_ptr<Capture>>;

thread_local Capture::Mode capture_mode = Capture::kGlobal;

template <class Forbids>
void spoil_captures(Status status, Forbids forbids) {
  bool is_refused = false;
  std::erase_if(the<Captures>(), [](const auto& each) { return each.expired(); });
  for (const auto& each : the<Captures>()) {
    if (Capture& capture = *each.lock(); forbids(capture)) is_refused = capture.invalidated = true;
  }
  require(!is_refused, status);
}

// Every stream that joined the capture must have been waited for.
bool is_joined(const Stream& origin) {
  std::set<const Node*> behind(origin.last_captured.begin(), origin.last_captured.end());
  const auto order = origin.capture->graph->in_order();
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    if (behind.contains(*node))
      behind.insert((*node)->dependencies.begin(), (*node)->dependencies.end());
  }
  for (const auto& [handle, stream] : handles<Stream>().all()) {
    if (stream->capture != origin.capture) continue;
    for (const Node* node : stream->last_captured) {
      if (!behind.contains(node)) return false;
    }
  }
  return true;
}

}  // namespace

void refuse_during_capture(Stream& stream) {
  spoil_captures(kCaptureUnsupported, [&](Capture& each) { return &each == stream.capture.get(); });
}

void refuse_during_any_capture(Status status) {
  spoil_captures(status, [](Capture&) { return true; });
}

void refuse_unless_capture_is_relaxed() {
  spoil_captures(kCaptureUnsupported, [](Capture& each) {
    const Capture::Mode laxer = std::max(each.mode, capture_mode);
    return each.thread == std::this_thread::get_id() ? laxer != Capture::kRelaxed
                                                     : laxer == Capture::kGlobal;
  });
}

HIP_CALL hipStreamBeginCaptureToGraph(Stream* handle, Graph* graph, Node* const* dependencies,
                                      const void*, size_t count, Capture::Mode mode) {
  return api([&] {
    static u64 captures = 0;
    Stream& stream = stream_of(handle);
    require(&stream != &stream_of(nullptr), kCaptureUnsupported);
    require(mode <= Capture::kRelaxed), require(!stream.capture, kIllegalState);
    graph = graph ? &handles<Graph>()[graph] : handles<Graph>().add();
    stream.capture = std::make_shared<Capture>(Capture{graph, &stream, ++captures, mode});
    the<Captures>().push_back(stream.capture);
    stream.last_captured.assign(dependencies, dependencies + count);
  });
}

HIP_CALL hipStreamBeginCapture(Stream* stream, Capture::Mode mode) {
  return hipStreamBeginCaptureToGraph(stream, nullptr, nullptr, nullptr, 0, mode);
}

HIP_CALL hipStreamBeginCapture_spt(Stream* stream, Capture::Mode mode) {
  if (stream) return hipStreamBeginCapture(stream, mode);
  return api([] { lack("capturing a thread's default stream as 0 is unknown to the emulator"); });
}

HIP_CALL hipStreamEndCapture(Stream* handle, Graph** graph) {
  return api([&] {
    Stream& origin = stream_of(handle);
    const std::shared_ptr<Capture> capture = origin.capture;
    require(capture && capture->origin == &origin, kIllegalState);
    const bool joined = is_joined(origin);
    for (const auto& [each, stream] : handles<Stream>().all()) {
      if (stream->capture == capture) stream->capture.reset(), stream->last_captured.clear();
    }
    origin.capture.reset(), origin.last_captured.clear();
    at(graph) = nullptr;
    require(!capture->invalidated, kCaptureInvalidated);
    require(joined, kCaptureUnjoined);
    *graph = capture->graph;
  });
}
HIP_ALIAS(hipStreamEndCapture_spt, hipStreamEndCapture);

HIP_CALL hipStreamGetCaptureInfo_v2(Stream* handle, int* status, u64* id, Graph** graph,
                                    Node* const** dependencies, size_t* count) {
  return api([&] {
    const Stream& stream = stream_of(handle);
    at(status) = stream.capture ? 1 + stream.capture->invalidated : 0;
    if (!stream.capture) return;
    if (id) *id = stream.capture->id;
    if (graph) *graph = stream.capture->graph;
    if (dependencies) *dependencies = stream.last_captured.data();
    if (count) *count = stream.last_captured.size();
  });
}
HIP_ALIAS(hipStreamGetCaptureInfo_v2_spt, hipStreamGetCaptureInfo_v2);

HIP_CALL hipStreamGetCaptureInfo(Stream* stream, int* status, u64* id) {
  return hipStreamGetCaptureInfo_v2(stream, status, id, nullptr, nullptr, nullptr);
}
HIP_ALIAS(hipStreamGetCaptureInfo_spt, hipStreamGetCaptureInfo);

HIP_CALL hipStreamIsCapturing(Stream* stream, int* status) {
  return hipStreamGetCaptureInfo(stream, status, nullptr);
}
HIP_ALIAS(hipStreamIsCapturing_spt, hipStreamIsCapturing);

HIP_CALL hipStreamUpdateCaptureDependencies(Stream* handle, Node** nodes, size_t count,
                                            u32 replace) {
  return api([&] {
    Stream& stream = stream_of(handle);
    require(stream.capture != nullptr, kIllegalState);
    std::vector<Node*> all(nodes, nodes + count);
    if (!replace) all.insert(all.end(), stream.last_captured.begin(), stream.last_captured.end());
    stream.last_captured = all;
  });
}

HIP_CALL hipThreadExchangeStreamCaptureMode(Capture::Mode* mode) {
  return api([&] { std::swap(at(mode), capture_mode); });
}

}  // namespace manygpu::emulator
