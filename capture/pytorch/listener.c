#include "capture/pytorch/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/files.h"
#include "capture/pytorch/message.h"

typedef struct {
    int socket;
    sb_sender *sender;
    sb_text unread;
    bool awaits_answer;
} connection;

struct sb_listener {
    sb_collector *collector;
    sb_arena arena;
    const char *folder, *address;
    int socket;
    connection *connections;
    struct pollfd *polled; // the connections, then the socket
    int64_t count, capacity, polled_capacity;
};

static sb_status listen_in_new_folder(sb_listener *self) {
    SB_TRY(sb_make_scratch_folder(&self->arena, &self->folder));
    self->address = sb_arena_format(&self->arena, "%s/socket", self->folder);
    SB_TRY(sb_arena_status(&self->arena));
    // A socket's path may have only 107 bytes, and TMPDIR can be longer. The recorder takes the same detour.
    int folder = open(self->folder, O_PATH | O_CLOEXEC);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", folder);
    self->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool listening = folder >= 0 && self->socket >= 0 &&
                     bind(self->socket, (struct sockaddr *)&address, sizeof address) == 0 &&
                     listen(self->socket, SOMAXCONN) == 0;
    sb_status status = listening ? SB_OK : SB_FAIL_ERRNO("cannot make a socket in %s; set TMPDIR", self->folder);
    if (folder >= 0)
        close(folder);
    return status;
}

sb_status sb_listener_create(sb_collector *collector, sb_listener **listener) {
    sb_listener *made = sb_allocate(1, sizeof *made);
    if (!made)
        return SB_NO_MEMORY;
    *made = (sb_listener){.collector = collector, .socket = -1};
    sb_status status = listen_in_new_folder(made);
    if (status == SB_OK)
        *listener = made;
    else
        sb_listener_destroy(made);
    return status;
}

static void disconnect(sb_listener *self, connection *peer) {
    close(peer->socket);
    sb_text_release(&peer->unread);
    *peer = self->connections[--self->count];
}

void sb_listener_destroy(sb_listener *listener) {
    if (!listener)
        return;
    while (listener->count > 0)
        disconnect(listener, listener->connections);
    if (listener->socket >= 0)
        close(listener->socket);
    if (listener->folder)
        sb_remove_scratch_folder(listener->folder);
    sb_free(listener->connections);
    sb_free(listener->polled);
    sb_arena_release(&listener->arena);
    sb_free(listener);
}

const char *sb_listener_address(const sb_listener *listener) {
    return listener->address;
}

static sb_status admit(sb_listener *self) {
    if (!sb_reserve(&self->connections, &self->capacity, self->count + 1, sizeof(connection)))
        return SB_NO_MEMORY;
    int accepted = accept4(self->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (accepted < 0)
        return errno == EAGAIN || errno == ECONNABORTED ? SB_OK : SB_FAIL_ERRNO("cannot accept a process");
    connection *peer = &self->connections[self->count++];
    *peer = (connection){.socket = accepted};
    return sb_collector_join(self->collector, &peer->sender);
}

static sb_status see_off(sb_listener *self, connection *peer) {
    sb_sender *sender = peer->sender;
    disconnect(self, peer);
    return sb_collector_leave(self->collector, sender);
}

static sb_status receive(sb_listener *self, connection *peer) {
    char piece[1 << 16];
    ssize_t length = read(peer->socket, piece, sizeof piece);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return SB_OK;
    if (length <= 0)
        return see_off(self, peer);
    sb_text *unread = &peer->unread;
    sb_text_append(unread, piece, (size_t)length);
    SB_TRY(sb_text_status(unread));

    int64_t used = 0;
    while (unread->length - used >= SB_MESSAGE_PREFIX &&
           unread->length - used >= sb_message_length(unread->bytes + used)) {
        SB_TRY(sb_collector_take(self->collector, peer->sender, unread->bytes + used, &peer->awaits_answer));
        used += sb_message_length(unread->bytes + used);
    }
    if (used > 0)
        memmove(unread->bytes, unread->bytes + used, (size_t)(unread->length -= used));
    return SB_OK;
}

// A process that has ended may have steps in its socket still, and a newcomer's count must include them.
static void answer(sb_listener *self) {
    const int64_t steps[] = {sb_collector_steps(self->collector), sb_collector_most_steps(self->collector)};
    for (connection *peer = self->connections; peer < self->connections + self->count; peer++) {
        if (peer->awaits_answer)
            send(peer->socket, steps, sizeof steps, MSG_NOSIGNAL);
        peer->awaits_answer = false;
    }
}

sb_status sb_listener_serve(sb_listener *listener, int milliseconds, bool *heard) {
    int64_t count = listener->count;
    if (!sb_reserve(&listener->polled, &listener->polled_capacity, count + 1, sizeof(struct pollfd)))
        return SB_NO_MEMORY;
    for (int64_t i = 0; i <= count; i++)
        listener->polled[i] = (struct pollfd){i < count ? listener->connections[i].socket : listener->socket, POLLIN};
    int ready = poll(listener->polled, (nfds_t)count + 1, milliseconds);
    *heard = ready > 0;
    if (ready <= 0)
        return ready == 0 || errno == EINTR ? SB_OK : SB_FAIL_ERRNO("cannot wait for the recorded processes");

    bool some_have_ended = false;
    for (int64_t i = count - 1; i >= 0; i--) { // backwards, since the last takes the place of one that leaves
        int64_t before = listener->count;
        if (listener->polled[i].revents)
            SB_TRY(receive(listener, &listener->connections[i]));
        some_have_ended |= listener->polled[i].revents & POLLHUP && listener->count == before;
    }
    if (!some_have_ended)
        answer(listener);
    return listener->polled[count].revents ? admit(listener) : SB_OK;
}

bool sb_listener_is_busy(const sb_listener *listener) {
    for (int64_t i = 0; i < listener->count; i++) {
        const connection *peer = &listener->connections[i];
        if (sb_sender_has_trained(peer->sender) || poll(&(struct pollfd){peer->socket, POLLIN}, 1, 0) > 0)
            return true;
    }
    return false;
}

sb_status sb_listener_drain(sb_listener *listener) {
    // Each socket then gives up what it holds and ends, however fast its process would go on sending.
    for (int64_t i = 0; i < listener->count; i++)
        shutdown(listener->connections[i].socket, SHUT_RD);
    while (listener->count > 0)
        SB_TRY(receive(listener, listener->connections));
    return SB_OK;
}
