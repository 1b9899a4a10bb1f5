import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.math.BigInteger;
import java.net.URI;
import java.nio.ByteBuffer;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DatumReader;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.processor.api.RecordMetadata;

/** Kafka Streams, exactly once, forwarding the original bytes to the topic that the record rules choose. */
public final class StreamsGate {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final String REASON = "gatekeeper.reason";
    private static final Set<String> SEASONS = Set.of("winter", "spring", "summer", "fall");
    private static final Set<String> WEATHERS = Set.of("clear", "misty", "rain");
    private static final Set<String> CITIES = Set.of("Shillong", "Guwahati", "Tura", "Jowai");
    private static final Set<String> STATUSES = Set.of("done", "cancelled", "refunded");
    private static final Pattern RIDER = Pattern.compile("rider-[0-9]{10}");
    private static final Pattern DRIVER = Pattern.compile("driver-[0-9]{8}");
    private static final Pattern PHONE = Pattern.compile("[+][0-9]{8,15}");

    public static void main(String[] arguments) throws IOException {
        JsonNode job = JSON.readTree(new File(arguments[0]));
        String validated = job.get("validated").asText();
        String quarantine = job.get("quarantine").asText();
        Predicate<GenericRecord> good =
                job.get("shape").asText().equals("flat") ? StreamsGate::goodHour : StreamsGate::goodRide;
        StreamsBuilder builder = new StreamsBuilder();
        builder.stream(job.get("source").asText(), Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
                .processValues(() -> new Checker(job.get("registry_url").asText(), good))
                .to((key, value, context) -> context.headers().lastHeader(REASON) == null ? validated : quarantine,
                        Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));

        Properties settings = new Properties();
        settings.put("bootstrap.servers", job.get("bootstrap").asText());
        settings.put("application.id", job.get("group").asText());
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", job.get("max_wait_ms").asText());
        settings.put("producer.compression.type", "lz4");
        settings.put("producer.batch.size", "262144");
        settings.put("producer.linger.ms", "100");
        settings.put("consumer.max.poll.records", "2000");
        new KafkaStreams(builder.build(), settings).start();
    }

    private static boolean goodHour(GenericRecord hour) {
        return (long) hour.get("reading_id") >= 0
                && SEASONS.contains(hour.get("season").toString())
                && within(hour.get("month"), 1, 12)
                && within(hour.get("hour"), 0, 23)
                && within(hour.get("weekday"), 0, 6)
                && WEATHERS.contains(hour.get("weather").toString())
                && within(hour.get("temp"), -20, 50)
                && within(hour.get("feel_temp"), -30, 60)
                && within(hour.get("humidity"), 0, 1)
                && within(hour.get("windspeed"), 0, 70);
    }

    private static boolean goodRide(GenericRecord ride) {
        GenericRecord pickup = (GenericRecord) ride.get("pickup");
        ByteBuffer tax = (ByteBuffer) ride.get("tax");
        return RIDER.matcher(ride.get("rider").toString()).matches()
                && DRIVER.matcher(ride.get("driver").toString()).matches()
                && PHONE.matcher(ride.get("phone").toString()).matches()
                && CITIES.contains(ride.get("city").toString())
                && fits(ride.get("app_version"), 16)
                && fits(ride.get("coupon"), 24)
                && fits(ride.get("note"), 200)
                && within(ride.get("distance_km"), 0, 300)
                && within(ride.get("surge"), 1, 5)
                && within(ride.get("wait_minutes"), 0, 120)
                && within(ride.get("seats"), 1, 6)
                && within(ride.get("duration_s"), 0, 86_400)
                && within(ride.get("fare_paise"), 0, 5_000_000)
                && within(ride.get("tip_paise"), 0, 100_000)
                && within(ride.get("rating"), 1, 5)
                && STATUSES.contains(ride.get("status").toString())
                && within(new BigInteger(tax.array(), tax.position(), tax.remaining()).longValue(), 0, 5000_00)
                && within(pickup.get("lat"), -90, 90)
                && within(pickup.get("lon"), -180, 180)
                && allFit((Collection<?>) ride.get("tags"), 20)
                && allFit(((Map<?, ?>) ride.get("extras")).values(), 64);
    }

    /** Null passes here and below, since the Avro schema has settled where it may be. */
    private static boolean within(Object value, double least, double most) {
        return !(value instanceof Number number) || (number.doubleValue() >= least && number.doubleValue() <= most);
    }

    private static boolean fits(Object text, int most) {
        return text == null || ((CharSequence) text).length() <= most;
    }

    private static boolean allFit(Collection<?> texts, int most) {
        for (Object text : texts) {
            if (!fits(text, most)) {
                return false;
            }
        }
        return true;
    }

    /** Adds the headers. It uses Avro's fast reader, and one decoder and one record over and over. */
    private static final class Checker extends ContextualFixedKeyProcessor<byte[], byte[], byte[]> {
        private final Map<Integer, DatumReader<GenericRecord>> readers = new HashMap<>();
        private final String registryUrl;
        private final Predicate<GenericRecord> good;
        private BinaryDecoder decoder;
        private GenericRecord decoded;

        Checker(String registryUrl, Predicate<GenericRecord> good) {
            this.registryUrl = registryUrl;
            this.good = good;
        }

        @Override
        public void process(FixedKeyRecord<byte[], byte[]> record) {
            RecordMetadata place = context().recordMetadata().orElseThrow();
            String source = place.topic() + "/" + place.partition() + "/" + place.offset();
            record.headers().add("gatekeeper.source", source.getBytes(UTF_8));
            if (!good.test(decode(record.value()))) {
                record.headers().add(REASON, "rule".getBytes(UTF_8));
            }
            context().forward(record);
        }

        private GenericRecord decode(byte[] value) {
            DatumReader<GenericRecord> reader = readers.computeIfAbsent(ByteBuffer.wrap(value).getInt(1), this::reader);
            decoder = DecoderFactory.get().binaryDecoder(value, 5, value.length - 5, decoder);
            try {
                return decoded = reader.read(decoded, decoder);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }

        private DatumReader<GenericRecord> reader(int id) {
            try (InputStream answer = URI.create(registryUrl + "/schemas/ids/" + id).toURL().openStream()) {
                Schema schema = new Schema.Parser().parse(JSON.readTree(answer).get("schema").asText());
                return GenericData.get().getFastReaderBuilder().createDatumReader(schema);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }
}
