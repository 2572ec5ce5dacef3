// Which connection each request was last sent on, and which connections were cut. It watches node:http2 from outside.
import http2 from 'node:http2';

export const ID_HEADER = 'x-soak-id';

export function createLedger() {
  const [open, lastUsed] = [new Set(), new Map()];
  const counts = { connections: 0, goaways: 0, cuts: 0 };
  const { connect } = http2;
  http2.connect = (origin, options) => {
    const session = connect(origin, options);
    const connection = { port: options.createConnection().localPort, cutAt: undefined };
    const request = session.request.bind(session);
    session.request = (head, ...rest) => {
      lastUsed.get(head[ID_HEADER])?.push(connection);
      return request(head, ...rest);
    };
    counts.connections += 1;
    open.add(connection);
    return session.on('goaway', () => (counts.goaways += 1)).on('close', () => open.delete(connection));
  };
  return {
    counts,
    /** Marks one open connection as cut, and returns its port. */
    cut(random) {
      const connection = [...open][Math.floor(random() * open.size)];
      if (!connection || connection.cutAt) return undefined;
      connection.cutAt = performance.now();
      counts.cuts += 1;
      return connection.port;
    },
    begin: (id) => lastUsed.set(id, []),
    /** The connections that the request was sent on, in order. */
    end(id) {
      const used = lastUsed.get(id);
      lastUsed.delete(id);
      return used;
    },
  };
}
