// A dot product of four bytes and a 16x4 by 4x16 matrix product, held against the host's answers.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

constexpr int kLanes = 64;
using Float4 = float __attribute__((ext_vector_type(4)));

struct Data {
  signed char x[kLanes][4], y[kLanes][4];
  float a[kLanes], b[kLanes];  // a by columns, b by rows
  int dots[kLanes];
  Float4 products[kLanes];
};

__device__ void multiply(Data& data, int lane, int x, int y);

// As MFMA lays it out: a lane holds four rows of one column.
__host__ __device__ inline float product_at(const float* a, const float* b, int lane, int i) {
  float sum = 0;
  for (int k = 0; k < 4; ++k) sum += a[16 * k + lane / 16 * 4 + i] * b[16 * k + lane % 16];
  return sum;
}

extern "C" __global__ void products(Data* data) {
  const int lane = threadIdx.x;
  multiply(*data, lane, __builtin_bit_cast(int, data->x[lane]),
           __builtin_bit_cast(int, data->y[lane]));
}

static void require(hipError_t status) {
  if (status == hipSuccess) return;
  std::printf("%s\n", hipGetErrorString(status));
  std::exit(2);
}

int main() {
  Data data{}, *device;
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int i = 0; i < 4; ++i) data.x[lane][i] = lane - 30 * i, data.y[lane][i] = 17 * i - lane;
    data.a[lane] = lane * 0.25f, data.b[lane] = 7.5f - lane;  // every sum of these is exact
  }
  require(hipMalloc(&device, sizeof data));
  require(hipMemcpy(device, &data, sizeof data, hipMemcpyHostToDevice));
  products<<<1, kLanes>>>(device);
  require(hipGetLastError());
  require(hipMemcpy(&data, device, sizeof data, hipMemcpyDeviceToHost));
  int wrong = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    int dot = 0;
    for (int i = 0; i < 4; ++i) {
      dot += data.x[lane][i] * data.y[lane][i];
      wrong += data.products[lane][i] != product_at(data.a, data.b, lane, i);
    }
    wrong += data.dots[lane] != dot;
  }
  std::printf("%d of %d answers are wrong\n", wrong, 5 * kLanes);
  return wrong != 0;
}
