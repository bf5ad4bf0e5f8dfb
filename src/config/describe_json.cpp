
#include "config/describe.hpp"
#include "config/json.hpp"
#include "config/options.hpp"

namespace platoon::config {
namespace {

Json describe(const Host& host) {
  Json devices;
  if (host.devices.value) {
    for (const Device& device : *host.devices.value) devices.push_back(device.name);
  }
  Json variables = Json::array();
  for (const auto& [name, setting] : host.env) {
    variables.push_back({{"name", name}, {"source", setting.source}});
  }
  return {
      {"name", host.name},
      {"devices", devices},
      {"workers", host.workers.value ? Json(*host.workers.value) : Json()},
      {"user", text_or_null(host.user)},
      {"port", host.port != 0 ? Json(host.port) : Json()},
      {"local", host.is_local},
      {"sources",
       {{"name", host.source}, {"devices", host.devices.source}, {"workers", host.workers.source}}},
      {"env", variables},
  };
}

}  // namespace

std::string describe_as_json(const Plan& plan) {
  Json json;
  json["command"] = {{"experiment", text_or_null(plan.command.experiment)},
                     {"program", text_or_null(plan.command.program)},
                     {"arguments", plan.command.arguments},
                     {"controller", text_or_null(plan.command.controller)},
                     {"controller_arguments", plan.command.controller_arguments}};
  for (const Host& host : plan.hosts) json["hosts"].push_back(describe(host));
  for (const Option& option : options()) {
    if (option.field.show == nullptr) continue;
    const auto [value, source] = option.field.show(plan);
    json["settings"][std::string(option.name)] = {
        {"value", std::visit([](const auto& held) { return Json(held); }, value)},
        {"source", source}};
  }
  return to_text(json);
}

}  // namespace platoon::config
