import tls from 'node:tls';
import { listen, signLoopbackCertificate } from '../../lab/index.js';

// RFC 9113: frames follow a preface of 24 bytes. Each has a head of 9, which starts with its length and its type.
const [PREFACE, HEAD, PING] = [24, 9, 0x6];

/** A front end that passes on every frame of HTTP/2 but a PING. */
export async function startPingFilter({ authority, host, port }) {
  const { cert, key } = await signLoopbackCertificate(authority);
  const front = tls.createServer({ cert, key: key.reveal(), ALPNProtocols: ['h2'] }, (client) => {
    const server = tls.connect({ host, port, ca: authority.cert, ALPNProtocols: ['h2'] });
    let [pending, isPreface] = [Buffer.alloc(0), true];
    client.on('data', (chunk) => {
      pending = Buffer.concat([pending, chunk]);
      while (pending.length >= HEAD) {
        const size = isPreface ? PREFACE : HEAD + pending.readUIntBE(0, 3);
        if (pending.length < size) return;
        if (isPreface || pending[3] !== PING) server.write(pending.subarray(0, size));
        [pending, isPreface] = [pending.subarray(size), false];
      }
    });
    client.on('error', () => {}).on('close', () => server.destroy());
    server.on('error', () => {}).pipe(client);
  });
  return listen(front, 'https');
}
