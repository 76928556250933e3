// Answers GET /draws with the next values of Node's generators, and any other path with an empty body.
// With the argument "unused", it draws nothing before it listens. With "packages", it also draws from those of npm.
'use strict';

const { fork } = require('node:child_process');
const { once } = require('node:events');
const http = require('node:http');
const vm = require('node:vm');
const { Worker, isMainThread, parentPort } = require('node:worker_threads');

const mathIsSeeded = process.execArgv.some((option) => option.startsWith('--random-seed'));
const context = vm.createContext();
const unusedContexts = [vm.createContext(), vm.createContext(), vm.createContext()];

// These have the sizes of Node's batches, and must keep their content.
const lookalikes = [Buffer.alloc(6 * 1024, 1), Buffer.alloc(2 * 1024, 2), new Float64Array(64).fill(0.5)];

// A table and a number have the shape of a pool of random bytes, and must be no obstacle.
const table = Uint8Array.from({ length: 256 }, (_, i) => i * 167 + 13);
const step = 16;

function drawHere(thread) {
  const crypto = require('node:crypto');
  const cryptographic = {
    randomUUID: crypto.randomUUID(),
    ...(crypto.randomUUIDv7 && { randomUUIDv7: crypto.randomUUIDv7().slice(-17) }),
    'randomUUID without a batch': crypto.randomUUID({ disableEntropyCache: true }),
    randomInt: crypto.randomInt(2 ** 47),
    randomBytes: crypto.randomBytes(16).toString('hex'),
    getRandomValues: crypto.webcrypto.getRandomValues(new Uint32Array(4)).join(),
    generateKeyPairSync: crypto.generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ format: 'jwk' }).d,
  };
  const math = {
    'Math.random': Math.random(),
    'Math.random past its cache': Array.from({ length: 70 }, Math.random).pop(),
    'Math.random of a context': vm.runInContext('Math.random()', context),
    'Math.random of an unused context': vm.runInContext('Math.random()', unusedContexts.pop() ?? vm.createContext()),
    'Math.random of a new context': vm.runInNewContext('Math.random()'),
  };
  const data = {
    lookalikes: lookalikes.reduce((hash, bytes) => hash.update(bytes), crypto.createHash('sha256')).digest('hex'),
    table: table[step],
  };
  const entryHere = ([name, value]) => [`${name} in ${thread}`, String(value)];
  const named = (values) => Object.fromEntries(Object.entries(values).map(entryHere));
  return {
    unseeded: named(mathIsSeeded ? cryptographic : { ...cryptographic, ...math }),
    seeded: named(mathIsSeeded ? { ...data, ...math } : data),
  };
}

async function startWorker() {
  const worker = new Worker(__filename);
  await once(worker, 'message');
  return worker;
}

async function drawIn(worker, thread) {
  worker.postMessage(thread);
  const [draws] = await once(worker, 'message');
  return draws;
}

// A worker that has ended leaves its objects in memory that is free, or has been used again.
async function drawInNewWorker() {
  const worker = await startWorker();
  const draws = await drawIn(worker, 'a new worker');
  await worker.terminate();
  return draws;
}

async function drawInChild(child) {
  child.send('a child process');
  const [draws] = await once(child, 'message');
  return draws;
}

async function main() {
  const worker = await startWorker();
  const child = fork(__filename);
  await once(child, 'message');
  const packages = process.argv.includes('packages') ? await import('./packages.mjs') : undefined;
  async function draw() {
    const all = [drawHere('the main thread'), await drawIn(worker, 'a worker')];
    all.push(await drawInNewWorker(), await drawInChild(child));
    if (packages) all.push(packages.draw());
    return {
      unseeded: Object.assign({}, ...all.map((draws) => draws.unseeded)),
      seeded: Object.assign({}, ...all.map((draws) => draws.seeded)),
    };
  }
  if (!process.argv.includes('unused')) await draw();
  http.createServer(async (request, response) => {
    response.end(request.url === '/draws' ? JSON.stringify(await draw()) : '');
  }).listen(8080);
}

if (!isMainThread) {
  parentPort.on('message', (thread) => parentPort.postMessage(drawHere(thread)));
  parentPort.postMessage('ready');
} else if (process.send) {
  process.on('message', (thread) => process.send(drawHere(thread)));
  process.send('ready');
} else {
  main();
}
