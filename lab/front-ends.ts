// Real proxies that end TLS and HTTP/2 in front of a server, as a load balancer or an ingress does.
import { once } from 'node:events';
import { connect } from 'node:net';
import type { KeyPair } from '../src/pki/create.js';
import { startDaemon } from './daemon.js';
import { findProgram } from './find-program.js';
import { freePort } from './ports.js';
import { createScratch } from './scratch.js';
import { signLoopbackCertificate } from './servers.js';

export interface FrontEnd {
  readonly url: string;
  close(): Promise<void>;
}

/** A server with TLS. The front end's own certificate comes from the same authority. */
export interface Backend {
  readonly url: string;
  readonly authority: KeyPair;
}

interface Settings {
  readonly port: number;
  /** The file of the certificate and its key. */
  readonly pem: string;
  readonly dir: string;
}

async function startFrontEnd(
  name: string,
  { authority }: Backend,
  configure: (settings: Settings) => string,
  toArguments: (config: string) => string[],
): Promise<FrontEnd> {
  const [scratch, port, { cert, key }] = [
    await createScratch(),
    await freePort(),
    await signLoopbackCertificate(authority),
  ];
  const pem = await scratch.write('server.pem', cert + key.reveal());
  const config = await scratch.write('config', configure({ port, pem, dir: scratch.dir }));
  const daemon = startDaemon(scratch, name, [findProgram(name) ?? name, ...toArguments(config)]);
  await daemon.until(`${name} to listen`, async () => {
    const socket = connect(port, '127.0.0.1');
    await once(socket, 'connect');
    return socket.destroy();
  });
  return { url: `https://127.0.0.1:${port}`, close: () => daemon.stop().then(() => scratch.remove()) };
}

/** `protocol` is the one that it speaks to the server. */
export function startHaproxy(backend: Backend, protocol: 'h2' | 'http/1.1'): Promise<FrontEnd> {
  const configure = ({ port, pem }: Settings): string => `global
  maxconn 200
listen kubernetes
  mode http
  timeout connect 30s
  timeout client 10m
  timeout server 10m
  bind 127.0.0.1:${port} ssl crt ${pem} alpn h2,http/1.1
  server only ${new URL(backend.url).host} ssl verify none alpn ${protocol}
`;
  return startFrontEnd('haproxy', backend, configure, (config) => ['-db', '-f', config]);
}

export function startNginx(backend: Backend): Promise<FrontEnd> {
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'];
  const configure = ({ port, pem, dir }: Settings): string => `daemon off;
master_process off;
pid ${dir}/pid;
events {}
http {
  access_log off;
  ${temporary.map((name) => `${name}_temp_path ${dir}/${name};`).join(' ')}
  server {
    listen 127.0.0.1:${port} ssl http2;
    ssl_certificate ${pem};
    ssl_certificate_key ${pem};
    client_max_body_size 0;
    location / {
      proxy_pass ${backend.url};
      proxy_http_version 1.1;
      proxy_buffering off;
      proxy_request_buffering off;
    }
  }
}
`;
  return startFrontEnd('nginx', backend, configure, (config) => ['-e', 'stderr', '-c', config]);
}
