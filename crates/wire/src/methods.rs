//! Which request belongs to which method, and what answers it.

use prost::Message;

use crate::proto::admin::*;
use crate::proto::failover::*;
use crate::proto::operator::*;
use crate::proto::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Client,
    ApplicationMaster,
    Tracker,
    Containers,
    Admin,
    /// Served on the admin port, by standbys too.
    Failover,
    /// raddle's own calls, served on the client port.
    Operator,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Client => "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB",
            Self::ApplicationMaster => "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB",
            Self::Tracker => "org.apache.hadoop.yarn.server.api.ResourceTrackerPB",
            Self::Containers => "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB",
            Self::Admin => {
                "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB"
            }
            Self::Failover => "org.apache.hadoop.ha.HAServiceProtocol",
            Self::Operator => "raddle.OperatorProtocol",
        }
    }
}

/// The request message of one RPC method.
pub trait Request: Message + Default {
    const METHOD: &'static str;
    type Response: Message + Default;
}

macro_rules! methods {
    ($([$($protocol:ident),+] $($method:literal: $request:ty => $response:ty;)+)+) => {
        $($(impl Request for $request {
            const METHOD: &'static str = $method;
            type Response = $response;
        })+)+

        impl Protocol {
            /// `name` as a static string, if this protocol has a method of that name.
            pub(crate) fn method(self, name: &str) -> Option<&'static str> {
                let groups = [$((matches!(self, $(Self::$protocol)|+), &[$($method),+][..])),+];
                let mut own = groups.into_iter().filter(|&(is_own, _)| is_own);
                own.find_map(|(_, methods)| methods.iter().copied().find(|&known| known == name))
            }
        }
    };
}

methods! {
    [Client]
    "getNewApplication": GetNewApplicationRequest => GetNewApplicationResponse;
    "submitApplication": SubmitApplicationRequest => SubmitApplicationResponse;
    "getApplicationReport": GetApplicationReportRequest => GetApplicationReportResponse;
    "getApplications": GetApplicationsRequest => GetApplicationsResponse;
    "forceKillApplication": KillApplicationRequest => KillApplicationResponse;
    "failApplicationAttempt": FailApplicationAttemptRequest => FailApplicationAttemptResponse;
    "moveApplicationAcrossQueues":
        MoveApplicationAcrossQueuesRequest => MoveApplicationAcrossQueuesResponse;
    "updateApplicationPriority":
        UpdateApplicationPriorityRequest => UpdateApplicationPriorityResponse;
    "updateApplicationTimeouts":
        UpdateApplicationTimeoutsRequest => UpdateApplicationTimeoutsResponse;
    "getApplicationAttemptReport":
        GetApplicationAttemptReportRequest => GetApplicationAttemptReportResponse;
    "getApplicationAttempts": GetApplicationAttemptsRequest => GetApplicationAttemptsResponse;
    "getContainerReport": GetContainerReportRequest => GetContainerReportResponse;
    "getContainers": GetContainersRequest => GetContainersResponse;
    "getClusterMetrics": GetClusterMetricsRequest => GetClusterMetricsResponse;
    "getClusterNodes": GetClusterNodesRequest => GetClusterNodesResponse;
    "getQueueInfo": GetQueueInfoRequest => GetQueueInfoResponse;
    "getQueueUserAcls": GetQueueUserAclsInfoRequest => GetQueueUserAclsInfoResponse;
    "getResourceTypeInfo": GetAllResourceTypeInfoRequest => GetAllResourceTypeInfoResponse;
    "getClusterNodeLabels": GetClusterNodeLabelsRequest => GetClusterNodeLabelsResponse;
    "getNodeToLabels": GetNodesToLabelsRequest => GetNodesToLabelsResponse;
    "getLabelsToNodes": GetLabelsToNodesRequest => GetLabelsToNodesResponse;
    "getClusterNodeAttributes": GetClusterNodeAttributesRequest => GetClusterNodeAttributesResponse;
    "getAttributesToNodes": GetAttributesToNodesRequest => GetAttributesToNodesResponse;
    "getNodesToAttributes": GetNodesToAttributesRequest => GetNodesToAttributesResponse;

    [Client, Containers]
    "signalToContainer": SignalContainerRequest => SignalContainerResponse;

    [Containers]
    "startContainers": StartContainersRequest => StartContainersResponse;
    "stopContainers": StopContainersRequest => StopContainersResponse;
    "getContainerStatuses": GetContainerStatusesRequest => GetContainerStatusesResponse;

    [ApplicationMaster]
    "registerApplicationMaster":
        RegisterApplicationMasterRequest => RegisterApplicationMasterResponse;
    "allocate": AllocateRequest => AllocateResponse;
    "finishApplicationMaster": FinishApplicationMasterRequest => FinishApplicationMasterResponse;

    [Tracker]
    "registerNodeManager": RegisterNodeManagerRequest => RegisterNodeManagerResponse;
    "nodeHeartbeat": NodeHeartbeatRequest => NodeHeartbeatResponse;
    "unRegisterNodeManager": UnRegisterNodeManagerRequest => UnRegisterNodeManagerResponse;

    [Admin]
    "refreshQueues": RefreshQueuesRequest => RefreshQueuesResponse;
    "refreshAdminAcls": RefreshAdminAclsRequest => RefreshAdminAclsResponse;
    "refreshUserToGroupsMappings":
        RefreshUserToGroupsMappingsRequest => RefreshUserToGroupsMappingsResponse;
    "refreshNodes": RefreshNodesRequest => RefreshNodesResponse;
    "checkForDecommissioningNodes":
        CheckForDecommissioningNodesRequest => CheckForDecommissioningNodesResponse;
    "getGroupsForUser": GetGroupsForUserRequest => GetGroupsForUserResponse;
    "addToClusterNodeLabels": AddToClusterNodeLabelsRequest => AddToClusterNodeLabelsResponse;
    "removeFromClusterNodeLabels":
        RemoveFromClusterNodeLabelsRequest => RemoveFromClusterNodeLabelsResponse;
    "replaceLabelsOnNodes": ReplaceLabelsOnNodeRequest => ReplaceLabelsOnNodeResponse;
    "mapAttributesToNodes": NodesToAttributesMappingRequest => NodesToAttributesMappingResponse;

    [Failover]
    "getServiceStatus": GetServiceStatusRequest => GetServiceStatusResponse;
    "monitorHealth": MonitorHealthRequest => MonitorHealthResponse;
    "transitionToActive": TransitionToActiveRequest => TransitionToActiveResponse;
    "transitionToStandby": TransitionToStandbyRequest => TransitionToStandbyResponse;

    [Operator]
    "listQueues": ListQueuesRequest => JsonResponse;
    "listNodes": ListNodesRequest => JsonResponse;
    "listContainers": ListContainersRequest => JsonResponse;
    "explain": ExplainRequest => JsonResponse;
    "overrideHost": OverrideHostRequest => JsonResponse;
}
