/* A server and 100 clients, all in plain blocking C, and all on one thread. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "co_routine.h"

enum { CLIENTS = 100 };

static int listener, answered, started;
static struct sockaddr_in address;
static stCoRoutine_t *coroutines[2 * CLIENTS];

static void check(int is_fine, const char *what) {
  if (is_fine) return;
  perror(what);
  exit(1);
}

static void start(void *(*routine)(void *)) {
  stCoRoutine_t **co = &coroutines[started++];
  check(co_create(co, NULL, routine, NULL) == 0, "co_create");
  co_resume(*co);
}

static void *serve(void *unused) {
  char data[256];
  co_enable_hook_sys();
  const int fd = accept(listener, NULL, NULL);
  check(fd >= 0, "accept");
  for (ssize_t size; (size = read(fd, data, sizeof data)) > 0;) {
    poll(NULL, 0, 100); /* The other connections go on meanwhile. */
    check(write(fd, data, size) == size, "write");
  }
  close(fd);
  return unused;
}

static void *ask(void *unused) {
  char answer[5];
  co_enable_hook_sys();
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  check(connect(fd, (struct sockaddr *)&address, sizeof address) == 0, "connect");
  check(write(fd, "hello", 5) == 5, "write");
  check(recv(fd, answer, 5, MSG_WAITALL) == 5, "recv");
  close(fd);
  ++answered;
  return unused;
}

static int stop_when_all_have_ended(void *unused) {
  (void)unused;
  while (started > 0 && co_has_ended(coroutines[started - 1])) co_release(coroutines[--started]);
  return started == 0 ? -1 : 0;
}

int main(void) {
  socklen_t size = sizeof address;
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  listener = socket(AF_INET, SOCK_STREAM, 0);
  check(bind(listener, (struct sockaddr *)&address, size) == 0, "bind");
  check(getsockname(listener, (struct sockaddr *)&address, &size) == 0, "getsockname");
  check(listen(listener, CLIENTS) == 0, "listen");

  for (int i = 0; i < CLIENTS; ++i) {
    start(serve);
    start(ask);
  }
  co_eventloop(co_get_epoll_ct(), stop_when_all_have_ended, NULL);
  printf("%d clients were answered\n", answered);
  return 0;
}
