// Unmodified C clients as hooked coroutines on one thread. `run` starts the servers.
#include <curl/curl.h>
#include <hiredis/hiredis.h>
#include <libpq-fe.h>
#include <mysql.h>
#include <netinet/in.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "co_routine.h"

namespace {

constexpr int kCallers = 200, kCallMs = 200;
// Loose enough for a busy machine. One call after another would take 40 s.
constexpr int kMostMsForAll = 4000;
// A timeout has to end a call that would take kHangMs.
constexpr int kHangMs = 20'000, kMostLateMs = 1500;

// Has the server take so many milliseconds, and returns the client's error or "".
using Call = std::function<std::string(int)>;

struct Client {
  const char* name;
  // Takes the client's own timeout in milliseconds, or 0. Returns null if it cannot connect.
  std::function<Call(int)> connect;
  // A timeout that it allows, and by how much its own rounding may cut that short.
  int timeout_ms, rounding_ms;
  const char* timeout_words;
};

int port_of(const char* server) { return atoi(getenv(server)); }
std::string seconds(int ms) { return std::to_string(ms / 1000.0); }

Call connect_hiredis(int timeout_ms) {
  const std::shared_ptr<redisContext> redis(redisConnect("127.0.0.1", port_of("REDIS_PORT")),
                                            redisFree);
  if (redis->err) return nullptr;
  if (timeout_ms) redisSetTimeout(redis.get(), {0, timeout_ms * 1000});
  return [redis](int ms) -> std::string {
    freeReplyObject(redisCommand(redis.get(), "BLPOP nothing %s", seconds(ms).c_str()));
    return redis->errstr;
  };
}

// It answers nobody.
int silent_port() {
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof address;
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(fd, generic, size) || listen(fd, 1000) || getsockname(fd, generic, &size)) exit(1);
  return ntohs(address.sin_port);
}

Call connect_libpq(int timeout_ms, bool uses_tls) {
  const auto open = [=](int port) {
    const std::string options =
        "host=127.0.0.1 user=test dbname=postgres gssencmode=disable port=" + std::to_string(port) +
        (uses_tls ? " sslmode=require" : " sslmode=disable") +
        " connect_timeout=" + std::to_string(timeout_ms / 1000);
    return std::shared_ptr<PGconn>(PQconnectdb(options.c_str()), PQfinish);
  };
  // Its only timeout is for connecting.
  if (timeout_ms) {
    static const int port = silent_port();
    return [=](int) -> std::string { return PQerrorMessage(open(port).get()); };
  }
  const auto postgres = open(port_of("POSTGRES_PORT"));
  if (PQstatus(postgres.get()) != CONNECTION_OK || PQsslInUse(postgres.get()) != uses_tls)
    return nullptr;
  return [postgres](int ms) -> std::string {
    PQclear(PQexec(postgres.get(), ("SELECT pg_sleep(" + seconds(ms) + ")").c_str()));
    return PQerrorMessage(postgres.get());
  };
}

Call connect_libmariadb(int timeout_ms) {
  const std::shared_ptr<MYSQL> mysql(mysql_init(nullptr), mysql_close);
  const unsigned timeout = timeout_ms / 1000;
  if (timeout) mysql_options(mysql.get(), MYSQL_OPT_READ_TIMEOUT, &timeout);
  if (!mysql_real_connect(mysql.get(), "127.0.0.1", "root", "", nullptr, port_of("MARIADB_PORT"),
                          nullptr, 0))
    return nullptr;
  return [mysql](int ms) -> std::string {
    if (mysql_query(mysql.get(), ("SELECT SLEEP(" + seconds(ms) + ")").c_str()) == 0)
      mysql_free_result(mysql_store_result(mysql.get()));
    return mysql_error(mysql.get());
  };
}

Call connect_libcurl(int timeout_ms) {
  const std::shared_ptr<CURL> curl(curl_easy_init(), curl_easy_cleanup);
  curl_easy_setopt(curl.get(), CURLOPT_NOPROXY, "*");
  const Call call = [curl](int ms) -> std::string {
    const std::string url =
        "http://127.0.0.1:" + std::to_string(port_of("HTTP_PORT")) + "/" + seconds(ms);
    curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
    const CURLcode code = curl_easy_perform(curl.get());
    return code == CURLE_OK ? "" : curl_easy_strerror(code);
  };
  if (call(0) != "") return nullptr;
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT_MS, long{timeout_ms});
  return call;
}

template <class Work>
long ms_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return (std::chrono::steady_clock::now() - start) / std::chrono::milliseconds(1);
}

// Calls `body` with 0 to count - 1, each in a hooked coroutine.
void side_by_side(int count, std::function<void(int)> body) {
  struct Shared {
    std::function<void(int)> body;
    int started, running;
  } shared{body, 0, count};
  const auto routine = [](void* arg) -> void* {
    Shared& shared = *static_cast<Shared*>(arg);
    co_enable_hook_sys();
    shared.body(shared.started++);
    --shared.running;
    return nullptr;
  };
  std::vector<stCoRoutine_t*> all(count);
  for (auto& co : all) co_create(&co, nullptr, routine, &shared), co_resume(co);
  co_eventloop(
      co_get_epoll_ct(), [](void* running) { return *static_cast<int*>(running) ? 0 : -1; },
      &shared.running);
  for (auto co : all) co_release(co);
}

void require(bool holds, const Client& client, const std::string& otherwise) {
  if (holds) return;
  printf("FAIL %s: %s\n", client.name, otherwise.c_str());
  exit(1);
}

std::vector<Call> connect_all(const Client& client, int timeout_ms) {
  std::vector<Call> calls(kCallers);
  side_by_side(kCallers, [&](int i) {
    require(bool(calls[i] = client.connect(timeout_ms)), client, "cannot connect");
  });
  return calls;
}

long check_overlap(const Client& client) {
  const std::vector<Call> calls = connect_all(client, 0);
  const long ms = ms_of([&] {
    side_by_side(kCallers, [&](int i) {
      const std::string error = calls[i](kCallMs);
      require(error == "", client, error);
    });
  });
  require(ms >= kCallMs && ms < kMostMsForAll, client,
          "the calls took " + std::to_string(ms) + " ms");
  return ms;
}

// Returns the time of the latest.
long check_timeouts(const Client& client) {
  const int timeout_ms = client.timeout_ms;
  const std::vector<Call> calls = connect_all(client, timeout_ms);
  long latest = 0;
  side_by_side(kCallers, [&](int i) {
    std::string error;
    const long ms = ms_of([&] { error = calls[i](kHangMs); });
    require(error.find(client.timeout_words) != std::string::npos, client,
            "the error was: " + error);
    require(ms >= timeout_ms - client.rounding_ms && ms < timeout_ms + kMostLateMs, client,
            "a timeout took " + std::to_string(ms) + " ms");
    latest = std::max(latest, ms);
  });
  return latest;
}

}  // namespace

int main() {
  curl_global_init(CURL_GLOBAL_DEFAULT);
  mysql_library_init(0, nullptr, nullptr);
  const Client clients[] = {
      {"hiredis", connect_hiredis, 100, 0, "temporarily unavailable"},
      {"libpq", [](int ms) { return connect_libpq(ms, false); }, 2000, 1000, "timeout expired"},
      {"libpq with TLS", [](int ms) { return connect_libpq(ms, true); }, 2000, 1000,
       "timeout expired"},
      {"libmariadb", connect_libmariadb, 1000, 0, "Lost connection"},
      {"libcurl", connect_libcurl, 100, 1, "Timeout was reached"},
  };
  for (const Client& client : clients) {
    for (int tries = 0; !client.connect(0); poll(nullptr, 0, 100))
      require(++tries < 600, client, "its server does not start");
    const long together = check_overlap(client), latest = check_timeouts(client);
    printf("PASS %-15s %d calls of %d ms in %ld ms; the latest of %d timeouts after %ld ms\n",
           client.name, kCallers, kCallMs, together, kCallers, latest);
    fflush(stdout);
  }
}
