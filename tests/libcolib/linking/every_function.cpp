// Needs each function of libco's public interface, in any version of C++.
#include "co_closure.h"
#include "co_comm.h"
#include "co_routine_inner.h"
#include "co_routine_specific.h"

int co_accept(int, sockaddr*, socklen_t*);

struct Count {
  int value;
};
CO_ROUTINE_SPECIFIC(Count, count)

template <class Function>
void need(Function*) {}

int main() {
  need(co_create), need(co_resume), need(co_yield_ct), need(co_release), need(co_reset);
  need(co_self), need(co_poll), need(co_eventloop), need(co_setspecific), need(co_getspecific);
  need(co_get_epoll_ct), need(co_enable_hook_sys), need(co_disable_hook_sys);
  need(co_is_enable_sys_hook), need(co_cond_alloc), need(co_cond_free), need(co_cond_signal);
  need(co_cond_broadcast), need(co_cond_timedwait), need(co_alloc_sharestack), need(co_accept);
  need(co_set_env_list), need(co_log_err), need(co_free), need(GetCurrThreadCo);
  need(co_init_curr_thread_env), need(co_get_curr_thread_env);
#if __cplusplus < 202002L
  need(co_yield );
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
