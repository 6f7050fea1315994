/* glibc finds this by its name, libnss_slow.so.2. */
#include "slow_resolver.h"

#include <errno.h>
#include <netdb.h>
#include <nss.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

static sem_t answers;
static atomic_int begun;

void use_slow_resolver(void) {
  sem_init(&answers, 0, 0);
  __nss_configure_lookup("hosts", "slow");
}

int slow_lookups_begun(void) { return begun; }

void answer_slow_lookups(int count) {
  while (count--) sem_post(&answers);
}

enum nss_status _nss_slow_gethostbyname2_r(const char* name, int family, struct hostent* host,
                                           char* room, size_t size, int* error, int* why) {
  struct Answer {
    char *aliases[2], *addresses[2];
    uint32_t address;
    char name[16], alias[16];
  }* const answer = (struct Answer*)(room + -(uintptr_t)room % sizeof(char*));
  const int is_slow = strcmp(name, "slow.test") == 0;
  if (family != AF_INET || !(is_slow || strcmp(name, "localhost") == 0))
    return *why = HOST_NOT_FOUND, NSS_STATUS_NOTFOUND;
  if ((char*)(answer + 1) > room + size)
    return *error = ERANGE, *why = NETDB_INTERNAL, NSS_STATUS_TRYAGAIN;
  if (is_slow) {
    ++begun;
    while (sem_wait(&answers) != 0) continue;
  }
  *answer = (struct Answer){
      {answer->alias}, {(char*)&answer->address}, htonl(INADDR_LOOPBACK), "", "alias.test"};
  *host =
      (struct hostent){strcpy(answer->name, name), answer->aliases, AF_INET, 4, answer->addresses};
  return NSS_STATUS_SUCCESS;
}

enum nss_status _nss_slow_gethostbyname_r(const char* name, struct hostent* host, char* room,
                                          size_t size, int* error, int* why) {
  return _nss_slow_gethostbyname2_r(name, AF_INET, host, room, size, error, why);
}

enum nss_status _nss_slow_gethostbyaddr_r(const void* address, socklen_t length, int family,
                                          struct hostent* host, char* room, size_t size, int* error,
                                          int* why) {
  (void)address, (void)length;
  return _nss_slow_gethostbyname2_r("slow.test", family, host, room, size, error, why);
}
