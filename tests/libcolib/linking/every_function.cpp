// Needs each function of libco's public interface, in any version of C++.
#include "co_closure.h"
#include "co_comm.h"
#include "co_routine_inner.h"
#include "co_routine_specific.h"

struct Count {
  int value;
};
CO_ROUTINE_SPECIFIC(Count, count)

#define NEED(function) (sink = reinterpret_cast<void (*)()>(function))
static void (*volatile sink)();

int main() {
  NEED(co_create), NEED(co_resume), NEED(co_yield_ct), NEED(co_release), NEED(co_reset);
  NEED(co_self), NEED(co_poll), NEED(co_eventloop), NEED(co_setspecific), NEED(co_getspecific);
  NEED(co_get_epoll_ct), NEED(co_enable_hook_sys), NEED(co_disable_hook_sys);
  NEED(co_is_enable_sys_hook), NEED(co_cond_alloc), NEED(co_cond_free), NEED(co_cond_signal);
  NEED(co_cond_broadcast), NEED(co_cond_timedwait), NEED(co_alloc_sharestack), NEED(co_accept);
  NEED(co_set_env_list), NEED(co_log_err), NEED(co_free), NEED(GetCurrThreadCo);
  NEED(co_init_curr_thread_env), NEED(co_get_curr_thread_env);
#if __cplusplus < 202002L
  NEED(co_yield);
#endif
  clsCoMutex mutex;
  clsSmartLock lock(&mutex);
  int step = 1;
  co_func(Add, step) { count->value += step; }
  co_func_end;
  Add add(step);
  add.exec();
  return count->value - 1;
}
