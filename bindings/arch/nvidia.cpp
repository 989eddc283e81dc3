#include <algorithm>
#include <cstdlib>

#include "gpu.h"
#include "nvml.h"
#include "visibility.h"

namespace manygpu::arch {
namespace {

constexpr int kWarpSize = 32;
constexpr int kMultiprocessorClock = 1;  // NVML_CLOCK_SM

unsigned cores(const Nvml& nvml, Nvml::Device device) {
  return nvml.value<unsigned>("nvmlDeviceGetNumGpuCores", device);
}

// NVML counts in PCI order. By default CUDA puts the fastest first, by a measure that it does not
// publish: this one gives the same order where the GPUs are alike, and is a guess elsewhere.
std::vector<Nvml::Device> in_cuda_order(const Nvml& nvml) {
  std::vector<Nvml::Device> devices;
  const unsigned count = nvml.value<unsigned>("nvmlDeviceGetCount_v2");
  for (unsigned index = 0; index < count; ++index) {
    // A GPU that this process may not use has no handle, and CUDA does not count it.
    const auto device = nvml.value<Nvml::Device>("nvmlDeviceGetHandleByIndex_v2", index);
    if (device) devices.push_back(device);
  }
  const char* order = std::getenv("CUDA_DEVICE_ORDER");
  if (order && std::string_view(order) == "PCI_BUS_ID") return devices;
  std::ranges::stable_sort(devices, std::greater{}, [&](Nvml::Device device) {
    return uint64_t{cores(nvml, device)} *
           nvml.value<unsigned>("nvmlDeviceGetMaxClockInfo", device, kMultiprocessorClock);
  });
  return devices;
}

Gpu describe(const Nvml& nvml, Nvml::Device device) {
  int major = 0, minor = 0;
  nvml.call("nvmlDeviceGetCudaComputeCapability", device, &major, &minor);
  Gpu gpu;
  gpu.name = nvml.text("nvmlDeviceGetName", device);
  gpu.target = gpu.hardware = "sm_" + std::to_string(major) + std::to_string(minor);
  gpu.warp_size = kWarpSize;
  gpu.memory = nvml.value<Nvml::Memory>("nvmlDeviceGetMemoryInfo", device).total;
  gpu.uuids = {nvml.text("nvmlDeviceGetUUID", device)};
  if (const Processor* processor = catalog_processor(gpu.target)) {
    gpu.compute_units = static_cast<int>(cores(nvml, device)) / processor->cores_per_unit;
    gpu.shared_memory = processor->shared_memory;
  }
  return gpu;
}

std::vector<Gpu> mig_instances(const Nvml& nvml, Nvml::Device device, const Gpu& whole) {
  std::vector<Gpu> instances;
  const unsigned slots = nvml.value<unsigned>("nvmlDeviceGetMaxMigDeviceCount", device);
  for (unsigned slot = 0; slot < slots; ++slot) {
    const auto part = nvml.value<Nvml::Device>("nvmlDeviceGetMigDeviceHandleByIndex", device, slot);
    if (!part) continue;
    const auto attributes = nvml.value<Nvml::Attributes>("nvmlDeviceGetAttributes_v2", part);
    Gpu& instance = instances.emplace_back(whole);
    instance.name = nvml.text("nvmlDeviceGetName", part);
    instance.compute_units = static_cast<int>(attributes.multiprocessors);
    instance.memory = attributes.memory_mib << 20;
    instance.uuids = {nvml.text("nvmlDeviceGetUUID", part)};
  }
  return instances;
}

// Where a MIG instance is visible, CUDA shows the first one and nothing else.
void keep_one_mig_instance(std::vector<Gpu*>& visible) {
  const auto first = std::ranges::find_if(
      visible, [](const Gpu* gpu) { return gpu->uuids.front().starts_with("MIG-"); });
  if (first == visible.end()) return;
  Gpu* instance = *first;
  for (Gpu* gpu : visible) {
    if (gpu != instance) gpu->hidden_by = "MIG";
  }
  visible = {instance};
}

}  // namespace

NvidiaSurvey survey_nvidia(const std::string& nvml_library) {
  const Nvml nvml(nvml_library);
  NvidiaSurvey survey;
  survey.error = nvml.error();
  if (!nvml.is_open()) return survey;
  survey.driver = nvml.text("nvmlSystemGetDriverVersion");

  // A partitioned GPU's index and UUID stand for its first instance.
  std::vector<Gpu> later_instances;
  for (Nvml::Device device : in_cuda_order(nvml)) {
    const Gpu whole = describe(nvml, device);
    std::vector<Gpu> instances = mig_instances(nvml, device, whole);
    if (instances.empty()) {
      survey.gpus.push_back(whole);
      continue;
    }
    instances.front().uuids.push_back(whole.uuids.front());
    survey.gpus.push_back(instances.front());
    later_instances.insert(later_instances.end(), instances.begin() + 1, instances.end());
  }
  const size_t numbered = survey.gpus.size();
  survey.gpus.insert(survey.gpus.end(), later_instances.begin(), later_instances.end());

  std::vector<Gpu*> visible;
  for (Gpu& gpu : survey.gpus) visible.push_back(&gpu);
  keep_listed(visible, "CUDA_VISIBLE_DEVICES", OnRepeat::hide_all, numbered);
  keep_one_mig_instance(visible);
  assign_indices(visible);
  return survey;
}

}  // namespace manygpu::arch
