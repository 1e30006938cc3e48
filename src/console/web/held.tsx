import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { HeldRequest } from "../../agents/approvals.ts";
import type { Held } from "../held.ts";
import { call, type Loaded } from "./client.ts";
import { Value } from "./detail.tsx";
import { Badge, Failure, Lines, number, Request, size } from "./text.tsx";

const STILL_MS = 700;

export function HeldView({ data, error }: Loaded<Held>): JSX.Element {
  const [failure, setFailure] = useState<Error>();
  const requests = data?.requests;
  const nothing = requests
    ? "No request is waiting for approval."
    : "Held requests need the proxy's state folder: give --state.";
  return (
    <>
      <Failure of={error ?? failure} />
      {data && !requests?.length && <p class="empty">{nothing}</p>}
      {requests?.map((request, position) => (
        <HeldCard key={request.id} request={request} position={position} onAnswered={setFailure} />
      ))}
    </>
  );
}

interface CardProps {
  readonly request: HeldRequest;
  readonly position: number;
  onAnswered(failure: Error | undefined): void;
}

function HeldCard({ request, position, onAnswered }: CardProps): JSX.Element {
  const { id, method, url, headers = [], body, deadline, since: _, agent, session, credential, ...rest } = request;
  const [restingAt, setRestingAt] = useState<number>();
  const [isAnswered, setAnswered] = useState(false);

  // An agent can withdraw one request so that another slides under the pointer. One that has just moved takes no click.
  useEffect(() => {
    const timer = setTimeout(() => setRestingAt(position), STILL_MS);
    return () => clearTimeout(timer);
  }, [position]);

  async function answer(how: "approve" | "deny"): Promise<void> {
    setAnswered(true);
    const failure = await call(how, id).then(
      () => undefined,
      (error: Error) => error,
    );
    setAnswered(!failure);
    onAnswered(failure);
  }

  return (
    <article class="card held">
      <h2>
        <Request method={method} url={url} />
      </h2>
      <Value
        of={{
          agent,
          session,
          credential: credential ?? "none",
          ...rest,
          id,
          body: body ? `${size(body.size)}, SHA-256 ${body.sha256}` : "none",
        }}
      />
      {headers.length > 0 && <Lines of={headers.join("\n")} />}
      {body && <Lines of={body.preview} />}
      {body?.truncated && (
        <p class="notice warn">The body goes on. Only its start is shown, but approving sends all of it.</p>
      )}
      <header>
        <span class="faint">
          <Badge tone="warn" of={`${number(Math.max(Math.ceil((deadline - Date.now()) / 1000), 0))} s left`} /> Without
          an answer it is refused.
        </span>
        <button type="button" disabled={isAnswered} onClick={() => answer("deny")}>
          Deny
        </button>
        <button
          type="button"
          class="primary"
          disabled={isAnswered || restingAt !== position}
          onClick={() => answer("approve")}
        >
          Approve once
        </button>
      </header>
    </article>
  );
}
