import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { findNode, received, SECRET, startAgent } from "../support/clients.ts";
import { startOrigin } from "../support/index.ts";

const GO = `package main

import ("fmt"; "io"; "net/http"; "os"; "strings")

func main() {
	request, _ := http.NewRequest("POST", os.Args[1], strings.NewReader("hello"))
	request.Header.Set("Authorization", "Bearer mine")
	response, err := http.DefaultClient.Do(request)
	if err != nil { panic(err) }
	body, _ := io.ReadAll(response.Body)
	fmt.Print(string(body))
}`;

const JAVA = `import java.net.URI;
import java.net.http.*;

class Post {
  public static void main(String[] args) throws Exception {
    var request = HttpRequest.newBuilder(URI.create(args[0]))
      .header("Authorization", "Bearer mine").POST(HttpRequest.BodyPublishers.ofString("hello")).build();
    System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
  }
}`;

const FETCH = `fetch(process.argv[1], { method: "POST", headers: { authorization: "Bearer mine" }, body: "hello" })
  .then((response) => response.text()).then(console.log)`;

const python = (library, body) => [
  "python3",
  "-c",
  `import sys, ${library}
assert sys.version_info >= (3, 13), "older versions do not verify strictly"
print(${library}.post(sys.argv[1], headers={"Authorization": "Bearer mine"}, ${body}=b"hello").text)`,
];

const curl = ["curl", "-sS", "-H", "Authorization: Bearer mine", "-d", "hello"];

// Each posts "hello" with a credential of its own to the URL that follows, and prints the answer.
const CLIENTS = {
  curl: () => [...curl, "--http1.1"],
  wget: () => ["wget", "-O-", "--content-on-error", "--header=Authorization: Bearer mine", "--post-data=hello"],
  requests: () => python("requests", "data"),
  httpx: () => python("httpx", "content"),
  "fetch on Node 20": async () => [await findNode(20), "-e", FETCH],
  "fetch on Node 24": async () => [await findNode(24), "-e", FETCH],
  Go: async ({ sh, home }) => {
    await sh("go", "build", "post.go");
    return [join(home, "post")];
  },
  Java: () => ["java", "Post.java"],
};

describe.each(Object.keys(CLIENTS))("%s", (name) => {
  it("gets the credential over HTTPS and HTTP, and can read a refusal", { timeout: 180_000 }, async () => {
    const secure = await startOrigin();
    const plain = await startOrigin(undefined, { host: "plain.test", protocol: "http" });
    const unlisted = await startOrigin(undefined, { host: "unlisted.test" });
    const agent = await startAgent([secure, plain], {
      files: { "post.go": GO, "Post.java": JAVA },
      agent: name === "Java" ? { from: ["127.0.0.1/32"] } : {},
    });
    const command = await CLIENTS[name](agent);

    for (const origin of [secure, plain]) {
      expect(await agent.sh(...command, `${origin.url}/a?b=c`)).toBe("ok");
      expect(received(origin)).toEqual([`POST /a?b=c Bearer ${SECRET}`]);
      expect(origin.requests[0].body).toBe("hello");
      expect(origin.requests[0].headers).not.toHaveProperty("proxy-authorization");
    }

    const { stdout } = await agent.attempt(...command, unlisted.url);
    expect(JSON.parse(stdout).code).toBe("no_rule");
    expect(unlisted.connections).toBe(0);
  });
});

it.each(["https", "h2"])("curl speaks HTTP/2 whether or not the origin does (%s)", async (protocol) => {
  const origin = await startOrigin(undefined, { protocol });
  const { sh } = await startAgent([origin]);
  expect(await sh(...curl, "--http2", "-w", " %{http_version}", origin.url)).toBe("ok 2");
  expect(received(origin)).toEqual([`POST / Bearer ${SECRET}`]);
  expect(origin.requests[0].body).toBe("hello");
});
