#include "core/module.hpp"

#include "plans.hpp"

namespace headrace::cpu_math {
namespace {

class Module final : public detail::Module, public compute::CpuMath {
 public:
  std::unique_ptr<compute::CpuPlan> plan(const compute::Backend& owner,
                                         const compute::PlanShape& shape,
                                         std::span<const float> weights) override {
    return shape.workload == Workload::fft ? plan_fft(owner, shape)
                                           : plan_gemm(owner, shape, weights);
  }
};

}  // namespace
}  // namespace headrace::cpu_math

HEADRACE_MODULE(headrace::cpu_math::Module)
