import http2 from 'node:http2';

export interface BareClient {
  readonly get: (path: string) => Promise<unknown>;
  readonly close: () => void;
}

/** The least that reads JSON from an API server: one connection, with no checks and no retries. */
export function createBareClient(server: string, ca: string, token: string): BareClient {
  const session = http2.connect(server, { ca });
  const get = (path: string): Promise<unknown> =>
    new Promise((resolve, reject) => {
      let body = '';
      session
        .request({ ':path': path, authorization: `Bearer ${token}` })
        .on('data', (chunk: Buffer) => (body += chunk.toString()))
        .on('end', () => resolve(JSON.parse(body)))
        .on('error', reject);
    });
  return { get, close: () => session.close() };
}
