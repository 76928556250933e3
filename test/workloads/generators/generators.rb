# A server whose generators are all in use before it listens. GET /draws gives the next value of each.
require "json"
require "openssl"
require "socket"

def used(generator, bytes)
  generator.bytes(bytes)
  generator
end

unseeded = {
  "OpenSSL" => -> { OpenSSL::Random.random_bytes(16).unpack1("H*") },
  "an EC key" => -> { OpenSSL::PKey::EC.generate("prime256v1").private_key },
  "rand" => -> { rand },
  "shuffle" => -> { (1..30).to_a.shuffle },
}
unseeded.each_value(&:call)
seeded = {}

[[unseeded, []], [seeded, [42]]].each do |draws, seed|
  draws["Random, never used"] = Random.new(*seed).method(:rand)
  draws["Random"] = used(Random.new(*seed), 8).method(:rand)
  draws["Random, much used"] = used(Random.new(*seed), 1 << 22).method(:rand)
  draws["Random, marshalled"] = Marshal.load(Marshal.dump(used(Random.new(*seed), 8))).method(:rand)
end
[70, 100].each { |bits| seeded["Random of #{bits} bits"] = used(Random.new(1 << bits), 8).method(:rand) }
unseeded["Random of the time"] = used(Random.new(Time.now.to_i), 8).method(:rand)

if ARGV == ["srand"]
  srand(5)
  %w[rand shuffle].each { |name| seeded[name] = unseeded.delete(name) }
end

# Generators that are freed, and data in their place.
200.times { Random.new.rand }
GC.start
data = Array.new(200) { |i| Random.urandom(1000 + 8 * i) }
seeded["data"] = -> { data.hash }

server = TCPServer.new("0.0.0.0", 8080)
loop do
  client = server.accept
  request = client.gets("\r\n\r\n").to_s
  answer = {}
  if request.start_with?("GET /draws")
    answer[:unseeded] = unseeded.transform_values { |draw| draw.call.to_s }
    answer[:seeded] = seeded.transform_values { |draw| draw.call.to_s }
  end
  client.write("HTTP/1.0 200 OK\r\n\r\n", JSON.generate(answer))
  client.close
end
