import { expect, it } from 'vitest';
import { CONSUMERS } from '../../src/link/consumers/index.js';
import { CONSUMER_NAMES } from '../../src/link/consumers/names.js';
import { parseConsumerSecret } from '../../src/link/consumers/read.js';
import { encodeData } from '../../src/link/secrets.js';

const address = { server: 'https://east.example.com', certificateAuthority: 'PEM\n', tlsServerName: 'kubernetes' };
const link = { name: 'east', ...address, consumer: { remoteNamespace: 'apps', rights: [] } };
const metadata = { annotations: { 'kubecred/link': 'kubecred-system/east' } };

it.each(CONSUMER_NAMES.filter((name) => name !== 'k8ssandra-mounted'))('reads the whole login back from %s', (name) => {
  const format = CONSUMERS[name];
  const data = encodeData({ ...format.otherData?.(link), [format.key(link)]: format.render(link, 'a.b.c') });
  expect(parseConsumerSecret({ metadata, data })).toMatchObject({ link: 'east', ...address, token: 'a.b.c' });
  expect([parseConsumerSecret({ metadata: {}, data }), parseConsumerSecret({ metadata })]).toEqual([
    undefined,
    undefined,
  ]);
});
