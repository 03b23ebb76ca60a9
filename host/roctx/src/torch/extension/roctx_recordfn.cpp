// Tells kpack when PyTorch starts and ends an operator. kpack keeps the stacks and makes the text.
// Its interface is C, so that a build needs neither pybind11 nor Python's headers.

#include <ATen/record_function.h>

#include <atomic>
#include <cstdint>
#include <memory>

// The same as `Hooks` in ../mod.rs. kpack never frees one.
struct Hooks {
  const void *context;
  uint64_t (*open)(const void *context, const char *name, bool is_backward, uint64_t forward_thread,
                   int64_t sequence_number);
  void (*close)(const void *context, uint64_t range);
};

namespace {

std::atomic<const Hooks *> installed{nullptr};
at::CallbackHandle handle = 0;

struct OpenRange : at::ObserverContext {
  const Hooks *hooks;
  uint64_t range;
};

std::unique_ptr<at::ObserverContext> start(const at::RecordFunction &function) {
  const Hooks *hooks = installed.load();
  // An asynchronous operator ends on another thread, and a range cannot.
  if (!hooks || function.isAsync()) return nullptr;
  const bool is_backward = function.scope() == at::RecordScope::BACKWARD_FUNCTION;
  const uint64_t thread = is_backward ? function.forwardThreadId() : function.threadId();
  auto open = std::make_unique<OpenRange>();
  open->hooks = hooks;
  open->range = hooks->open(hooks->context, function.name(), is_backward, thread, function.seqNr());
  return open;
}

void end(const at::RecordFunction &, at::ObserverContext *context) {
  if (auto *open = static_cast<OpenRange *>(context)) {
    open->hooks->close(open->hooks->context, open->range);
  }
}

}  // namespace

extern "C" {

int kpack_torch_abi() { return 1; }

// Sends operators to `hooks`, or stops for null. Ranges that are open still end. Calls to this must
// not overlap. It returns whether it succeeded.
bool kpack_torch_set_hooks(const Hooks *hooks) noexcept try {
  if (hooks && !handle) {
    const auto scopes = {at::RecordScope::FUNCTION, at::RecordScope::BACKWARD_FUNCTION};
    handle = at::addGlobalCallback(at::RecordFunctionCallback(start, end).scopes(scopes));
  } else if (!hooks && handle) {
    at::removeCallback(handle);
    handle = 0;
  }
  installed.store(hooks);
  return true;
} catch (...) {
  return false;
}
}
