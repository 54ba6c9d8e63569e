// Serialization of messages between ranks. A struct is written member by member with Boost.PFR, so a new member or op
// needs no code here. Ranks trust each other, and all supported CPUs agree on the size and byte order of numbers.
#pragma once

#include <array>
#include <boost/pfr/core.hpp>
#include <cstring>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "base/sizes.h"
#include "cluster/link.h"
#include "formats/tensor.h"

namespace samovar::cluster {

// A pointer to a tensor is sent as the tensor's name and type. The receiver gets a pointer to a stub without data.
using TensorStubs = std::map<std::string, Tensor>;

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

class Encoder {
 public:
  // The result stays valid until the next call.
  template <class T>
  Bytes operator()(const T& value) {
    bytes_.clear();
    put(value);
    return bytes_;
  }

 private:
  void append(Bytes bytes) { bytes_.insert(bytes_.end(), bytes.begin(), bytes.end()); }

  template <class T>
  void put(const T& value) {
    if constexpr (Scalar<T>) {
      append(std::as_bytes(std::span(&value, 1)));
    } else {
      boost::pfr::for_each_field(value, [this](const auto& member) { this->put(member); });
    }
  }

  template <class T>
  void put(const std::span<const T>& items) {
    put(items.size());
    bytes_.resize(round_up(bytes_.size(), alignof(T)));
    append(std::as_bytes(items));
  }

  void put(const std::string& text) { put(std::span<const char>(text)); }

  template <class T>
  void put(const std::vector<T>& items) {
    put(items.size());
    for (const T& item : items) put(item);
  }

  template <class T>
  void put(const std::optional<T>& item) {
    put(item.has_value());
    if (item) put(*item);
  }

  template <class... Kinds>
  void put(const std::variant<Kinds...>& choice) {
    put(choice.index());
    std::visit([this](const auto& kind) { this->put(kind); }, choice);
  }

  void put(const Tensor* tensor) {
    put(tensor != nullptr);
    if (tensor == nullptr) return;
    put(tensor->name);
    put(tensor->type);
  }

  std::vector<std::byte> bytes_;
};

class Decoder {
 public:
  // Spans in the value point into the message.
  template <class T>
  static void read(Bytes message, T& value, TensorStubs* stubs = nullptr) {
    Decoder decoder(message, stubs);
    decoder.get(value);
    require(decoder.place_ == message.size());
  }

 private:
  Decoder(Bytes message, TensorStubs* stubs) : message_(message), stubs_(stubs) {}

  static void require(bool holds) {
    if (!holds) fail("A message from another rank makes no sense. Run the same build of samovar on all.");
  }

  const std::byte* take(size_t size) {
    require(place_ <= message_.size() && size <= message_.size() - place_);
    return message_.data() + std::exchange(place_, place_ + size);
  }

  size_t take_count() {
    size_t count = 0;
    get(count);
    require(count <= message_.size());
    return count;
  }

  bool take_flag() { return *take(1) != std::byte{0}; }

  template <class T>
  void get(T& value) {
    if constexpr (Scalar<T>) {
      std::memcpy(&value, take(sizeof value), sizeof value);
    } else {
      boost::pfr::for_each_field(value, [this](auto& member) { this->get(member); });
    }
  }

  template <class T>
  void get(std::span<const T>& items) {
    const size_t count = take_count();
    place_ = round_up(place_, alignof(T));
    items = {reinterpret_cast<const T*>(take(count * sizeof(T))), count};
  }

  void get(std::string& text) {
    std::span<const char> letters;
    get(letters);
    text.assign(letters.begin(), letters.end());
  }

  template <class T>
  void get(std::vector<T>& items) {
    items.resize(take_count());
    for (T& item : items) get(item);
  }

  template <class T>
  void get(std::optional<T>& item) {
    item.reset();
    if (take_flag()) get(item.emplace());
  }

  template <class Kind, class Variant>
  static void reset_to(Variant& choice) {
    choice = Kind{};
  }

  // A variant that already holds the right alternative is decoded in place, so its vectors keep their memory.
  template <class... Kinds>
  void get(std::variant<Kinds...>& choice) {
    size_t index = 0;
    get(index);
    require(index < sizeof...(Kinds));
    constexpr std::array resets{&reset_to<Kinds, std::variant<Kinds...>>...};
    if (index != choice.index()) resets[index](choice);
    std::visit([this](auto& kind) { this->get(kind); }, choice);
  }

  void get(const Tensor*& tensor) {
    tensor = nullptr;
    if (!take_flag()) return;
    require(stubs_ != nullptr);
    Tensor stub;
    get(stub.name);
    get(stub.type);
    tensor = &stubs_->insert_or_assign(stub.name, stub).first->second;
  }

  Bytes message_;
  TensorStubs* stubs_;
  size_t place_ = 0;
};

template <class T>
void send_value(Link& link, size_t to, Channel channel, const T& value) {
  link.send(to, channel, Encoder()(value));
  link.flush();
}

template <class T>
T receive_value(Link& link, size_t from, Channel channel) {
  T value{};
  Decoder::read(link.receive(from, channel), value);
  return value;
}

}  // namespace samovar::cluster
