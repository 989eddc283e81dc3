#pragma once

#include <list>
#include <thread>

#include "work.h"

namespace manygpu::emulator {

struct Node {
  Work work;
  std::vector<Node*> dependencies;
  Graph* graph;
  u64 origin;  // the same in a node and in its copies
  bool enabled = true;
  std::vector<void*> argument_pointers = {};  // last given to the program
};

// An instantiated graph is a copy.
struct Graph {
  std::list<Node> nodes;
  u64 flags = 0;

  Node* add(Work work, std::vector<Node*> dependencies);
  void copy_from(const Graph& other);
  Node* copy_of(const Node* original);
  // Each after all that it depends on, and otherwise in the order of their making.
  std::vector<const Node*> in_order() const;
};

struct Capture {
  enum Mode : u32 { kGlobal, kThreadLocal, kRelaxed };  // hipStreamCaptureMode

  Graph* graph;
  Stream* origin;
  u64 id;
  Mode mode;
  std::thread::id thread = std::this_thread::get_id();
  bool invalidated = false;
};

}  // namespace manygpu::emulator
