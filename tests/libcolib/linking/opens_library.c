/* Loads the library that its argument names, too late for any hook. co_poll works all the same. */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "co_routine.h"

#define CALL(function) ((__typeof__(function) *)dlsym(library, #function))

static void *library;
static struct pollfd entry = {.events = POLLIN};

static void *wait_to_read(void *unused) {
  printf("%d\n", CALL(co_poll)(CALL(co_get_epoll_ct)(), &entry, 1, -1));
  return unused;
}

static int has_ended(void *co) { return CALL(co_has_ended)(co) ? -1 : 0; }

int main(int argc, char **argv) {
  int fds[2];
  stCoRoutine_t *co;
  if (!(library = dlopen(argv[argc - 1], RTLD_NOW)) || pipe(fds)) return 1;
  entry.fd = fds[0];
  CALL(co_create)(&co, NULL, wait_to_read, NULL);
  CALL(co_resume)(co);
  close(fds[1]);
  CALL(co_eventloop)(CALL(co_get_epoll_ct)(), has_ended, co);
}
