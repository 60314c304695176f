"""A billing system: runs one customer from order to end, and waits for the webhook of each step."""

import base64
import hmac
import json
import os
import queue
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import TypeVar

from glacis import AuthenticatedClient, models
from glacis.api.customers import create_customer
from glacis.api.dns import set_ptr
from glacis.api.leases import end_lease, get_lease, start_lease
from glacis.api.rules import resume_lease, suspend_lease
from glacis.api.smtp import decide_smtp, request_smtp
from glacis.api.traffic import month_traffic
from glacis.api.webhooks import create_webhook

T = TypeVar("T")
calls: queue.Queue[tuple[str, str, bytes]] = queue.Queue()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        signed = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}."
        calls.put((signed, self.headers["webhook-signature"], body))
        self.send_response(204)
        self.end_headers()


def expect(kind: type[T], answer: object) -> T:
    assert isinstance(answer, kind), answer
    return answer


def await_event(secret: str, kind: str, subject: str) -> None:
    signed, signature, body = calls.get(timeout=60)
    key = base64.b64decode(secret.removeprefix("whsec_"))
    digest = hmac.digest(key, signed.encode() + body, "sha256")
    assert signature == "v1," + base64.b64encode(digest).decode()
    event = json.loads(body)
    assert (event["type"], event["subject"]) == (kind, subject), event
    assert event["data"]["customer"] == "globex", event


def main() -> None:
    server = HTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    api = AuthenticatedClient(os.environ["GLACIS_URL"], token=os.environ["GLACIS_TOKEN"])
    hook = models.NewWebhook(
        url=f"http://127.0.0.1:{server.server_port}/", events=["lease.*", "ptr.*", "smtp.*"]
    )
    secret = expect(models.IssuedWebhook, create_webhook.sync(client=api, body=hook)).secret

    expect(models.Customer, create_customer.sync(client=api, body=models.NewCustomer(id="globex")))
    order = models.NewLease(customer="globex", machine="n1", external_ref="order-1")
    lease = expect(models.Lease, start_lease.sync(client=api, body=order, idempotency_key="order-1"))
    await_event(secret, "lease.start", lease.id)

    ip = lease.ipv4[0]
    expect(models.Ptr, set_ptr.sync(ip, client=api, body=models.SetPtr(name="mail.example.org")))
    await_event(secret, "ptr.set", ip)

    expect(models.Address, request_smtp.sync(ip, client=api, body=models.Reason(reason="receipts")))
    await_event(secret, "smtp.request", ip)
    opening = decide_smtp.sync(ip, client=api, body=models.SmtpDecision(open_=True))
    assert expect(models.Problem, opening).code == "forbidden"

    unpaid = models.NewSuspension(reason="unpaid")
    expect(models.Lease, suspend_lease.sync(lease.id, client=api, body=unpaid))
    await_event(secret, "lease.suspend", lease.id)
    assert resume_lease.sync_detailed(lease.id, client=api).status_code == 204
    await_event(secret, "lease.resume", lease.id)

    month = expect(models.MonthTraffic, month_traffic.sync(client=api))
    assert [(row.lease, row.external_ref) for row in month.leases] == [(lease.id, "order-1")]

    assert end_lease.sync_detailed(lease.id, client=api).status_code == 204
    await_event(secret, "lease.end", lease.id)
    assert expect(models.Lease, get_lease.sync(lease.id, client=api)).state == models.LeaseStatus.ENDED


if __name__ == "__main__":
    main()
