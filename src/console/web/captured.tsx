import type { JSX } from "preact";
import type { Message } from "../captured.ts";
import { useAnswer } from "./client.ts";
import { Failure, Lines, size } from "./text.tsx";

/** Asks once: a capture never changes. */
export function Captured({ id }: { id: string }): JSX.Element {
  const { data, error } = useAnswer<Message[]>(`capture?id=${encodeURIComponent(id)}`, undefined);
  return (
    <>
      <Failure of={error} />
      {data?.map(({ name, headers, body }) => (
        <section class="captured" aria-label={name}>
          <h3>{name}</h3>
          {headers ? <Lines of={headers} /> : <span class="faint">No headers were kept.</span>}
          {body && <span class="faint">{[`Body: ${size(body.size)}`, ...body.notes].join(" · ")}</span>}
          {body?.text && <Lines of={body.text} />}
        </section>
      ))}
    </>
  );
}
