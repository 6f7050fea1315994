/* It calls no hooked function itself, and uses libcolib while it exits, too. */
#include <stdio.h>
#include <stdlib.h>

#include "co_routine_inner.h"

char client_receive(void);
void client_send(char byte);

static stCoRoutine_t *co;

static void *receive_and_exit(void *unused) {
  (void)unused;
  co_enable_hook_sys();
  putchar(client_receive());
  exit(0);
}

static void at_exit(void) {
  stCoRoutineAttr_t attr = {0, co_alloc_sharestack(1, 0)};
  stCoRoutine_t *late;
  co_release(co);
  if (co_create(&late, &attr, receive_and_exit, NULL) == 0)
    co_resume(late), co_release(late), puts("!");
}

int main(void) {
  atexit(at_exit);
  co_create(&co, NULL, receive_and_exit, NULL);
  co_resume(co);
  client_send('y');
  co_eventloop(co_get_epoll_ct(), NULL, NULL);
  return 1;
}
