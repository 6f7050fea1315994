/* coloop's libcolib: stackful coroutines with the interface of Tencent's libco, for C and C++.
 *
 * Each thread has its own coroutines and its own loop. A mistake, such as a null handle, changes
 * nothing: it is named on the standard error and sets errno, and a function that returns an error
 * code returns that one. */
#ifndef COLOOP_CO_ROUTINE_H
#define COLOOP_CO_ROUTINE_H

#include <poll.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

/* For code that is also built against libco, which lacks the functions at the end. */
#define COLOOP 1

/* The library has each function twice. C++ gets libco's mangled name, and C the plain one. */
#ifndef __cplusplus
#include <stdbool.h>
typedef struct stCoRoutine_t stCoRoutine_t;
typedef struct stShareStack_t stShareStack_t;
typedef struct stCoRoutineAttr_t stCoRoutineAttr_t;
typedef struct stCoEpoll_t stCoEpoll_t;
typedef struct stCoCond_t stCoCond_t;
#endif

/* Opaque. Only compare pointers to them, and pass them back. */
struct stCoRoutine_t;
struct stShareStack_t;
struct stCoEpoll_t;
struct stCoCond_t;

/* In C, start from {0}. */
struct stCoRoutineAttr_t {
  /* In bytes, up to 1 GiB. It is rounded up to a power of two of 32 KiB or more; 0 is 256 KiB. */
  int stack_size;
  /* If not null, the coroutine runs on one of these, and stack_size is not used. */
  stShareStack_t *share_stack;
#ifdef __cplusplus
  stCoRoutineAttr_t() : stack_size(128 * 1024), share_stack(NULL) {}
#endif
} __attribute__((packed));

typedef void *(*pfn_co_routine_t)(void *);
typedef int (*pfn_co_eventloop_t)(void *);

/* ---- Coroutines ---- */

/* Makes a coroutine that will call routine(arg). attr may be null. Returns 0, EINVAL or ENOMEM.
 * An exception that leaves the routine aborts the process. */
int co_create(stCoRoutine_t **co, const stCoRoutineAttr_t *attr, pfn_co_routine_t routine,
              void *arg);

/* Runs a new coroutine, or one that is in co_yield_ct, until it yields, waits or returns. One that
 * waits is resumed by the loop. */
void co_resume(stCoRoutine_t *co);

/* Suspends the caller until co_resume, and continues whoever resumed it. */
void co_yield_ct(void);
#if !defined(__cplusplus) || (__cplusplus < 202002L && !defined(__cpp_impl_coroutine))
/* The same. Since C++20 the name is a keyword. */
void co_yield (stCoRoutine_t *co);
#endif

/* Frees a coroutine, and withdraws whatever it waits for. Its frames vanish, and their destructors
 * do not run. One that is running goes on until it returns or next suspends. */
void co_release(stCoRoutine_t *co);

/* Drops a coroutine's frames as co_release does, so that the next co_resume starts it anew. */
void co_reset(stCoRoutine_t *co);

/* The calling coroutine. Outside one, a handle that stands for the thread. */
stCoRoutine_t *co_self(void);

/* Stacks that any number of coroutines take turns on; null if count or stack_size is out of range.
 * While such a coroutine is suspended, or resumes another, nothing may use pointers to its locals.
 */
stShareStack_t *co_alloc_sharestack(int count, int stack_size);

/* As pthread_setspecific and pthread_getspecific, which they are outside a coroutine. The key's
 * destructor is not called for a coroutine's value. */
int co_setspecific(pthread_key_t key, const void *value);
void *co_getspecific(pthread_key_t key);

/* ---- The loop ---- */

/* The calling thread's. */
stCoEpoll_t *co_get_epoll_ct(void);

/* poll(2) that suspends only the calling coroutine. */
int co_poll(stCoEpoll_t *loop, struct pollfd fds[], nfds_t count, int timeout_ms);

/* Resumes coroutines as their waits end. If tick is not null it is called after every turn, about
 * once a millisecond at least, and the loop returns when it returns -1. A coroutine cannot
 * call it. */
void co_eventloop(stCoEpoll_t *loop, pfn_co_eventloop_t tick, void *arg);

/* ---- Conditions. Each returns 0 or an error code. One thread at a time may use a condition. ----
 */

stCoCond_t *co_cond_alloc(void);

/* EBUSY if a coroutine waits on it. */
int co_cond_free(stCoCond_t *cond);

/* Has the loop resume the longest waiter, or all of them. With no waiter it does nothing. */
int co_cond_signal(stCoCond_t *cond);
int co_cond_broadcast(stCoCond_t *cond);

/* Waits for a signal, or for timeout_ms if that is above 0. It returns 0 in both cases. */
int co_cond_timedwait(stCoCond_t *cond, int timeout_ms);

/* ---- Hooks ---- */

/* Has read, connect, poll, sleep, getaddrinfo and their kin suspend the calling coroutine instead
 * of its thread. It must then hold no thread's lock and no thread-local across such a call. */
void co_enable_hook_sys(void);
void co_disable_hook_sys(void);
bool co_is_enable_sys_hook(void);

#ifndef __cplusplus
/* accept(2). A C++ program that wants it declares it, as it does for libco. */
int co_accept(int fd, struct sockaddr *address, socklen_t *length);
#endif

/* Gives each hooked coroutine its own values of these variables in getenv, setenv and unsetenv.
 * They start unset. A process can call it once. */
void co_set_env_list(const char *names[], size_t count);

/* Prints nothing, as in libco. */
void co_log_err(const char *format, ...);

/* ---- Not in libco ---- */

#ifdef __cplusplus
extern "C" {
#endif

/* Limits each hooked read or write of a socket that has no timeout of its own, in the whole
 * process. It then fails with EAGAIN. At first, and for 0 or less, there is no limit. */
void co_set_default_socket_timeout(int timeout_ms);

/* Whether the coroutine's routine has returned. */
bool co_has_ended(stCoRoutine_t *co);

/* Makes a key for co_setspecific whose values are from malloc. Each is freed when its coroutine is
 * released, or its thread ends. The key must never be deleted. Returns 0 or an error code. */
int co_owning_key_create(pthread_key_t *key);

#ifdef __cplusplus
}
#endif

#endif
