// One host program serves every target, so it has to ask the device.
#include "check.h"

int host_wave_size() {
  int size = 0;
  require(hipDeviceGetAttribute(&size, hipDeviceAttributeWarpSize, 0));
  return size;
}
