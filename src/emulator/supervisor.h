// Requests to manygpu's Python side, which unpacks and disassembles code and collects findings.
// supervisor.py lists them. It is reached through a socket, or by a callback if it is this process.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fault.h"

#define MANYGPU_EXPORT extern "C" [[gnu::visibility("default")]]

namespace manygpu::emulator {

// The reply stays valid until the next call.
using Callback = const char* (*)(const char* request, u64 size, u64* reply_size);

void use_callback(Callback callback);
bool has_callback();
bool is_supervised();

// A refusal is thrown as a Fault.
std::vector<std::string> ask(const std::vector<std::string_view>& request);
void report_finding(const Fault& fault);
// This one counts at the end of the session, however its process ends, unless its thread withdraws
// it.
void report_pending_finding(const Fault& fault);
void withdraw_pending_finding();

}  // namespace manygpu::emulator
