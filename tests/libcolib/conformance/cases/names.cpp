// Name resolution, with a resolver that answers only when another task tells it to.
#include <arpa/inet.h>
#include <malloc.h>
#include <netdb.h>

#include "../../../support/slow_resolver.h"
#include "../harness/descriptors.h"

inline void expect_slow_host(const hostent* host) {
  EXPECT_EQ(host != nullptr, true);
  EXPECT_EQ(std::string(host->h_name), "slow.test");
  EXPECT_EQ(std::string(host->h_aliases[0]), "alias.test");
  EXPECT_EQ(host->h_aliases[1] == nullptr && host->h_addr_list[1] == nullptr, true);
  EXPECT_EQ(ntohl(reinterpret_cast<in_addr*>(host->h_addr_list[0])->s_addr), INADDR_LOOPBACK);
}

// Checks a call of a reentrant function. Its buffer is misaligned.
inline void expect_filled(
    const std::function<int(hostent*, char*, size_t, hostent**, int*)>& call) {
  hostent host, *found;
  char room[512];
  int why;
  EXPECT_EQ(call(&host, room + 1, sizeof room - 1, &found, &why), 0);
  expect_slow_host(found);
  EXPECT_EQ(found == &host && host.h_name > room && host.h_name < room + sizeof room, true);
}

CASE(name_lookups_of_each_kind_wait_side_by_side) {
  use_slow_resolver();
  const sockaddr_in address{AF_INET, htons(8000), {htonl(INADDR_LOOPBACK)}, {}};
  const std::function<void()> kinds[] = {
      [] {
        addrinfo hints{}, *found;
        hints.ai_flags = AI_CANONNAME, hints.ai_family = AF_INET;
        EXPECT_EQ(getaddrinfo("slow.test", "8000", &hints, &found), 0);
        EXPECT_EQ(std::string(found->ai_canonname), "slow.test");
        freeaddrinfo(found);
      },
      [&] {
        char host[32], service[8];
        const auto* generic = reinterpret_cast<const sockaddr*>(&address);
        EXPECT_EQ(getnameinfo(generic, sizeof address, host, 32, service, 8, NI_NUMERICSERV), 0);
        EXPECT_EQ(std::string(host) + ":" + service, "slow.test:8000");
      },
      [] { expect_slow_host(gethostbyname("slow.test")); },
      [] { expect_slow_host(gethostbyname2("slow.test", AF_INET)); },
      [&] { expect_slow_host(gethostbyaddr(&address.sin_addr, 4, AF_INET)); },
      [] { expect_filled([](auto... out) { return gethostbyname_r("slow.test", out...); }); },
      [] {
        expect_filled([](auto... out) { return gethostbyname2_r("slow.test", AF_INET, out...); });
      },
      [&] {
        expect_filled(
            [&](auto... out) { return gethostbyaddr_r(&address.sin_addr, 4, AF_INET, out...); });
      },
  };
  std::list<Task> lookups;
  for (const auto& look_up : kinds) lookups.emplace_back(look_up);
  while (slow_lookups_begun() < 8) nap(1);
  for (const Task& lookup : lookups) EXPECT_EQ(lookup.done(), false);
  answer_slow_lookups(8);
}

CASE(name_lookups_fail_as_they_would) {
  use_slow_resolver();
  addrinfo* list;
  EXPECT_EQ(getaddrinfo("unknown.test", nullptr, nullptr, &list), EAI_NONAME);
  EXPECT_EQ(getaddrinfo(nullptr, nullptr, nullptr, &list), EAI_NONAME);
  h_errno = 0;
  EXPECT_EQ(gethostbyname("unknown.test") == nullptr, true);
  EXPECT_EQ(h_errno, HOST_NOT_FOUND);
  hostent host, *found = &host;
  char room[8];
  int why = 0;
  EXPECT_EQ(gethostbyname_r("localhost", &host, room, sizeof room, &found, &why), ERANGE);
  EXPECT_EQ(found == nullptr && why == NETDB_INTERNAL, true);
}

CASE(name_answer_outlives_another_functions_and_its_task) {
  mallopt(M_PERTURB, 0xa5);
  use_slow_resolver();
  answer_slow_lookups(2);
  const hostent* host = nullptr;
  Task([&] {
    host = gethostbyname("slow.test");
    EXPECT_EQ(gethostbyaddr(host->h_addr_list[0], 4, AF_INET) != host, true);
    EXPECT_EQ(std::string(gethostbyname2("localhost", AF_INET)->h_name), "localhost");
  }).join();
  nap(1);
  expect_slow_host(host);
}
