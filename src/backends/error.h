// Back ends throw inside, and answer with a status at the C interface.
#pragma once

#include <cstdio>
#include <stdexcept>
#include <string>

#include "abi/backend.h"

namespace manygpu {

struct Error : std::runtime_error {
  Error(ManygpuStatus status, const std::string& message)
      : std::runtime_error(message), status(status) {}
  ManygpuStatus status;
};

template <class Work>
ManygpuStatus status_of(ManygpuCall* call, Work&& work) noexcept {
  try {
    work();
    return MANYGPU_OK;
  } catch (const std::exception& exception) {
    std::snprintf(call->error, sizeof call->error, "%s", exception.what());
    const auto* error = dynamic_cast<const Error*>(&exception);
    return error ? error->status : MANYGPU_FAILED;
  }
}

}  // namespace manygpu
