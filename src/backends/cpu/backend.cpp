#include "abi/backend.h"

int32_t manygpu_abi_version() { return MANYGPU_ABI_VERSION; }

ManygpuStatus manygpu_open_device(ManygpuCall*) { return MANYGPU_OK; }
