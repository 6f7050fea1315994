/* libco keeps its private structs here. These are the functions that programs call nevertheless. */
#ifndef COLOOP_CO_ROUTINE_INNER_H
#define COLOOP_CO_ROUTINE_INNER_H

#include "co_routine.h"
#include "coctx.h"

struct stCoRoutineEnv_t;

/* Opens the thread's loop now. Otherwise its first use does. */
void co_init_curr_thread_env(void);

/* Stands for the calling thread, and is never null. */
struct stCoRoutineEnv_t *co_get_curr_thread_env(void);

/* co_release and co_self. */
void co_free(stCoRoutine_t *co);
stCoRoutine_t *GetCurrThreadCo(void);

#endif
