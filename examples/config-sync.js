// A small operator: it keeps one JSON file for each ConfigMap of the namespace, in a folder of its own.
// Usage: node config-sync.js FOLDER
import { mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { connect } from 'kubecred';

const folder = process.argv[2] ?? 'configmaps';
await mkdir(folder, { recursive: true });
const stopping = new AbortController();
process.once('SIGTERM', () => stopping.abort());

// No event tells of a ConfigMap that was deleted while this program was stopped. A whole list shows what is left over.
const wanted = new Set();
async function onSync() {
  const files = (await readdir(folder)).filter((file) => /\.json(\.new)?$/.test(file));
  for (const file of files) if (!wanted.has(file)) await rm(join(folder, file));
}
const onRetry = (error) => console.error(`${error.code}: ${error.message}`);

const kube = await connect();
const path = `/api/v1/namespaces/${kube.target.namespace}/configmaps`;
for await (const { type, object } of kube.watch(path, { signal: stopping.signal, onSync, onRetry })) {
  const name = `${object.metadata.name}.json`;
  const file = join(folder, name);
  if (type === 'DELETED') {
    wanted.delete(name);
    await rm(file, { force: true });
  } else {
    wanted.add(name);
    await writeFile(`${file}.new`, JSON.stringify(object.data ?? {}));
    await rename(`${file}.new`, file);
  }
  console.log(type, object.metadata.name);
}
